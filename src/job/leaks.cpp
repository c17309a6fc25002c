#include "job/leaks.hpp"

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "job/selection.hpp"

#include <glia/ops.hpp>

#include <algorithm>
#include <bit>
#include <unordered_set>

namespace glia::job {
namespace {

struct Fingerprint {
  std::int64_t sample;
  /// Of its time and place, and of those with its values.
  std::uint64_t position, whole;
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
          if (hashes[i] % spacing == 0) prints.push_back({some[i], hashes[i], hashes[i]});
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
        for (std::size_t i = 0; i < some.size(); ++i)
          some[i].whole = hash_bytes(bytes.span().subspan(i * size, size), some[i].whole);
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
  const std::uint64_t spacing = suspects.size() / enough + 1;
  std::unordered_set<std::uint64_t> known;
  for (const Fingerprint& print : fingerprints(
           other, meanwhile(other_times, numbers, own_times, suspects), time->name, spacing))
    known.insert({print.position, print.whole});
  const std::vector<Fingerprint> prints = fingerprints(held, suspects, twin->name, spacing);
  auto print = prints.begin();
  std::int64_t end = 0;
  for (const io::FileCount& file : held.grid) {
    io::Runs repeated;
    bool differs = false;
    for (end += file.sizes.numel(); print != prints.end() && print->sample < end; ++print) {
      if (!known.contains(print->position)) continue;
      differs |= !known.contains(print->whole);
      repeated.add({print->sample, 1});
    }
    if (differs || repeated.size() == 0) continue;
    fail<InputError>(
        "{} of [{}] repeats samples of [{}], with the same values at the same places and {}; leave "
        "those out of one section with `where`",
        file.origin, held_section, other_section, keys_of(held, twin->name).extent(repeated));
  }
}

}  // namespace glia::job
