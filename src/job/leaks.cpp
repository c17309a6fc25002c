#include "job/leaks.hpp"

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "job/selection.hpp"

#include <glia/ops.hpp>

#include <algorithm>
#include <bit>
#include <map>
#include <unordered_set>

namespace glia::job {
namespace {

struct Fingerprint {
  std::int64_t sample;
  /// Of its time and place, and of those with its values.
  std::uint64_t position, whole;
  double time;
  /// Of the targets' values alone.
  std::uint64_t target = 0;
  /// Whether the other samples have the same values there.
  bool agrees = false;
};

/// For one in `spacing` of the positions, which are the same ones in any data.
std::vector<Fingerprint> fingerprints(const Samples& samples, const io::Runs& numbers,
                                      const std::string& time, std::uint64_t spacing) {
  std::vector<io::Keys> places;
  for (const std::string& name : io::sample_dimensions(samples.grid[0])) {
    if (name != time) places.push_back(keys_of(samples, name));
  }
  const auto mixed = [](std::uint64_t hash, double key) {
    hash = (hash ^ std::bit_cast<std::uint64_t>(key + 0.0)) * 0x9e3779b97f4a7c15;
    return hash ^ (hash >> 32);
  };
  std::vector<Fingerprint> prints;
  comparable_keys(samples, time)
      .visit(numbers, [&](Dataset::Indices some, std::span<const double> times) {
        std::vector<std::uint64_t> hashes(some.size());
        std::ranges::transform(times, hashes.begin(),
                               [&](double key) { return mixed(mixed(0, key), 0); });
        for (const io::Keys& place : places) {
          const View<const float> keys = place.read(some).to(DType::float32).read<float>();
          for (std::size_t i = 0; i < some.size(); ++i) {
            const bool has_label = place.field.kind == Kind::label && keys[i] >= 0;
            hashes[i] =
                has_label ? hash_bytes(std::as_bytes(std::span(
                                           place.field.classes[static_cast<std::size_t>(keys[i])])),
                                       hashes[i])
                          : mixed(mixed(hashes[i], keys[i]), 0);
          }
        }
        for (std::size_t i = 0; i < some.size(); ++i) {
          if (hashes[i] % spacing == 0) prints.push_back({some[i], hashes[i], hashes[i], times[i]});
        }
      });
  for (const auto* side : {&samples.inputs, &samples.targets}) {
    for (const Column& column : *side) {
      const std::size_t size = column.field.shape.numel() * sizeof(float);
      for (const io::Run& run :
           io::cut_into({0, std::ssize(prints)}, io::samples_per_read(size, 1))) {
        const std::span some = std::span(prints).subspan(run.first, run.size);
        std::vector<std::int64_t> indices(some.size());
        std::ranges::transform(some, indices.begin(), &Fingerprint::sample);
        const View<const std::byte> bytes =
            column.rows(indices).to(DType::float32).read<std::byte>();
        for (std::size_t i = 0; i < some.size(); ++i) {
          const auto own = bytes.span().subspan(i * size, size);
          some[i].whole = hash_bytes(own, some[i].whole);
          if (side == &samples.targets) some[i].target = hash_bytes(own, some[i].target);
        }
      }
    }
  }
  return prints;
}

/// Those of the chosen samples that lie between the first and the last of the `others`.
io::Runs meanwhile(const io::Keys& times, const io::Runs& chosen, const io::Keys& other_times,
                   const io::Runs& others) {
  const io::Range range = other_times.range(others);
  return io::select(chosen, times, [&](double time) { return range.contains(time); });
}

/// The first sample of each time at which all agree. Times whose targets are also those of another
/// time, as if dry or constant, may agree by chance. So may a few values in all.
std::vector<Fingerprint> agreeing_times(std::span<const Fingerprint> prints, std::int64_t width) {
  struct Tally {
    const Fingerprint *first = nullptr, *last = nullptr;
    std::uint64_t pattern = 0;
    std::int64_t values = 0;
    bool differs = false;
  };
  std::map<double, Tally> times;
  for (const Fingerprint& print : prints) {
    if (std::isnan(print.time)) continue;
    Tally& tally = times[print.time];
    if (tally.first == nullptr) tally.first = &print;
    if (tally.last == nullptr || tally.last->target != print.target) {
      tally.pattern = hash_bytes(std::as_bytes(std::span(&print.target, 1)), tally.pattern);
      tally.values += width;
    }
    tally.last = &print;
    tally.differs |= !print.agrees;
  }
  std::map<std::uint64_t, int> uses;
  for (const auto& [time, tally] : times) ++uses[tally.pattern];
  std::vector<Fingerprint> found;
  std::int64_t values = 0;
  for (const auto& [time, tally] : times) {
    if (tally.differs || uses[tally.pattern] > 1) continue;
    found.push_back(*tally.first);
    values += tally.values;
  }
  constexpr std::int64_t least_values = 8;
  if (values < least_values) found.clear();
  return found;
}

}  // namespace

bool have_one_source(const Samples& a, const Samples& b) {
  const Column &own = a.targets[0], &other = b.targets[0];
  return own.first_file == other.first_file && own.variable == other.variable &&
         own.shape() == other.shape() && own.field.sample_dims == other.field.sample_dims;
}

void refuse_repeated_times(const Samples& held, const Samples& other, std::string_view held_section,
                           std::string_view other_section) {
  const std::optional<TimeDimension> time = time_dimension(other), twin = time_dimension(held);
  if (!time || !twin || !time->has_coordinates || !twin->has_coordinates) return;
  if (!clash_of_times(other, time->name).empty() || !clash_of_times(held, twin->name).empty())
    return;
  const io::Keys own_times = comparable_keys(held, twin->name),
                 other_times = comparable_keys(other, time->name);
  const io::Runs numbers = other.numbers(),
                 suspects = meanwhile(own_times, held.numbers(), other_times, numbers);
  if (suspects.size() == 0) return;
  // So many positions show it, and take little memory however large the data are.
  constexpr std::int64_t enough = 1 << 16;
  const auto compared = [&](const io::Runs& chosen) {
    const std::uint64_t spacing = chosen.size() / enough + 1;
    std::unordered_set<std::uint64_t> known;
    for (const Fingerprint& print : fingerprints(
             other, meanwhile(other_times, numbers, own_times, chosen), time->name, spacing))
      known.insert({print.position, print.whole});
    std::vector<Fingerprint> shared = fingerprints(held, chosen, twin->name, spacing);
    std::erase_if(shared, [&](const Fingerprint& each) { return !known.contains(each.position); });
    for (Fingerprint& each : shared) each.agrees = known.contains(each.whole);
    return shared;
  };
  const std::vector<Fingerprint> prints = compared(suspects);
  std::int64_t width = 0, end = 0;
  for (const Column& target : held.targets) width += target.field.shape.numel();
  auto next = prints.begin();
  for (const io::FileCount& file : held.grid) {
    const io::Run own{end, file.sizes.numel()};
    end = own.end();
    const auto first = next;
    while (next != prints.end() && next->sample < end) ++next;
    std::vector<Fingerprint> repeated(first, next);
    if (!std::ranges::all_of(repeated, &Fingerprint::agrees)) {
      repeated = agreeing_times(repeated, width);
      // The few places that were compared at a time may all be constant ones.
      const auto is_whole = [&](const Fingerprint& print) {
        const io::Runs then = io::select(suspects.shared_with(io::Runs(std::vector{own})),
                                         own_times, [&](double key) { return key == print.time; });
        return std::ranges::all_of(compared(then), &Fingerprint::agrees);
      };
      // Each look goes through all times, so only the ends get one, and only so many.
      for (int looks = 0; suspects.size() >= enough && !repeated.empty(); ++looks) {
        if (!is_whole(repeated.front())) {
          repeated.erase(repeated.begin());
        } else if (looks >= 16 || is_whole(repeated.back())) {
          break;
        } else {
          repeated.pop_back();
          continue;
        }
        if (looks >= 16) repeated.clear();
      }
    }
    if (repeated.empty()) continue;
    std::ranges::sort(repeated, {}, &Fingerprint::sample);
    io::Runs samples;
    for (const Fingerprint& print : repeated) samples.add({print.sample, 1});
    fail<InputError>(
        "{} of [{}] repeats samples of [{}], with the same values at the same places and {}; leave "
        "those out of one section with `where`",
        file.origin, held_section, other_section, keys_of(held, twin->name).extent(samples));
  }
}

}  // namespace glia::job
