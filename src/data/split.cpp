#include "data/split.hpp"

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "data/places.hpp"
#include "signature/dates.hpp"

#include <glia/ops/creation.hpp>
#include <glia/ops/indexing.hpp>

#include <algorithm>
#include <unordered_set>

namespace glia {
namespace io {
namespace {

std::int64_t count_held_out(std::int64_t count, double fraction, const std::string& things) {
  if (!(fraction > 0 && fraction < 1)) {
    fail<InputError>("the fraction to hold out must lie between 0 and 1, not {}", fraction);
  }
  if (count < 2) fail<InputError>("a split needs 2 {} or more, not {}", things, count);
  // 0.29 * 100 falls just short of 29.
  const auto wanted = static_cast<std::int64_t>(fraction * count + 1e-6);
  return std::clamp<std::int64_t>(wanted, 1, count - 1);
}

Split split_by_runs(std::int64_t samples, std::int64_t held_out, std::int64_t block,
                    const Generator& generator) {
  // Fewer runs than this would make a poor draw.
  constexpr std::int64_t least_runs = 1000;
  const std::int64_t length = std::clamp<std::int64_t>(samples / least_runs, 1, block);
  std::vector<Run> training, validation;
  const Tensor order = generator.permutation(ceil_divide(samples, length));
  for (const std::int64_t position : order.read<std::int64_t>()) {
    const std::int64_t first = position * length, size = std::min(length, samples - first);
    const std::int64_t taken = std::min(size, held_out);
    if (taken > 0) validation.push_back({first, taken});
    if (taken < size) training.push_back({first + taken, size - taken});
    held_out -= taken;
  }
  const auto subset = [&](std::vector<Run>& runs) {
    // With short runs last, the subset's blocks stay those of the file.
    std::ranges::sort(runs, {}, [&](Run run) { return std::pair(-run.size, run.first); });
    return Runs(runs);
  };
  return {subset(training), subset(validation)};
}

Split split_where(const Runs& chosen, const Keys& keys,
                  const std::function<bool(double)>& is_held) {
  Split parts;
  keys.visit(chosen, [&](Dataset::Indices samples, std::span<const double> values) {
    // Neighbours mostly share their key.
    for (std::size_t first = 0, end = 1; first < samples.size(); first = end++) {
      while (end < samples.size() && values[end] == values[first] &&
             samples[end] == samples[end - 1] + 1)
        ++end;
      (is_held(values[first]) ? parts.held_out : parts.rest)
          .add({samples[first], static_cast<std::int64_t>(end - first)});
    }
  });
  return parts;
}

Keys keys_in(const Tensor& values, const char* name, const Dataset& data) {
  require_key_for_each(values.shape(), data);
  return {{.name = name, .dtype = values.dtype()},
          [all = values.to(Device::cpu())](Dataset::Indices indices) {
            return index_select(
                all, 0, from_bytes(std::as_bytes(indices), {std::ssize(indices)}, DType::int64));
          }};
}

}  // namespace

Split split_at_random(std::int64_t samples, double fraction, std::int64_t block,
                      const Generator& generator) {
  const std::int64_t held_out = count_held_out(samples, fraction, "samples");
  if (block > 0) return split_by_runs(samples, held_out, block, generator);
  const auto indices = generator.permutation(samples).to_vector<std::int64_t>();
  const auto cut = indices.end() - held_out;
  return {Runs::listed({indices.begin(), cut}), Runs::listed({cut, indices.end()})};
}

Split split_off_tail(std::int64_t samples, double fraction) {
  const std::int64_t held_out = count_held_out(samples, fraction, "samples");
  return {all_samples(samples - held_out), Runs({{samples - held_out, held_out}})};
}

void Keys::visit(const Runs& chosen,
                 const std::function<void(Dataset::Indices, std::span<const double>)>& each) const {
  for (const Run& piece : cut_into({0, chosen.size()}, 1 << 14)) {
    const std::vector<std::int64_t> samples = chosen.at(piece.indices());
    const View<const double> values = read(samples).to(DType::float64).read<double>();
    each(samples, values.span());
  }
}

Range Keys::range(const Runs& chosen) const {
  double least = NAN, most = NAN;
  visit(chosen, [&](Dataset::Indices /*samples*/, std::span<const double> values) {
    for (const double value : values) {
      least = std::fmin(least, value);
      most = std::fmax(most, value);
    }
  });
  return {least, most};
}

std::string Keys::extent(const Runs& chosen) const {
  const auto [least, most] = range(chosen);
  if (std::isnan(least)) return fmt::format("no value of '{}'", field.name);
  return fmt::format("'{}' from {} to {}", field.name, spelled(least, field), spelled(most, field));
}

void require_key_for_each(const Shape& keys, const Dataset& data) {
  if (!keys.empty() && keys[0] == data.size() && keys.numel() == data.size()) return;
  fail<InputError>("a split of {} samples needs one number for each, not an array of shape {}",
                   data.size(), keys);
}

Range Range::rounded_to(DType dtype) const {
  if (dtype != DType::float32) return *this;
  const auto rounded = [](double x) { return std::abs(x) < 1e38 ? static_cast<float>(x) : x; };
  return {rounded(least), rounded(most)};
}

Range dates_between(const Field& times, const std::string& first, const std::string& last) {
  const auto scale = TimeScale::of(times.units, times.calendar);
  if (!scale) {
    fail<InputError>(
        "'{}' has no dates, which need units such as 'days since 2000-01-01' and a known calendar; "
        "give numbers",
        times.name);
  }
  // A file's midnight may have been rounded to just before it.
  const double millisecond = scale->day() / 86400e3;
  Range range;
  if (!first.empty()) range.least = scale->span_of(first).first - millisecond;
  if (!last.empty()) range.most = scale->span_of(last).second - millisecond;
  range = range.rounded_to(times.dtype);
  if (last.empty()) return range;
  range.most = times.dtype == DType::float32
                   ? std::nextafter(static_cast<float>(range.most), -HUGE_VALF)
                   : std::nextafter(range.most, -HUGE_VAL);
  return range;
}

Runs select(const Runs& chosen, const Keys& keys, const std::function<bool(double)>& passes) {
  return split_where(chosen, keys, passes).held_out;
}

Split split_range(std::int64_t samples, const Keys& keys, const Range& range) {
  const Range rounded = range.rounded_to(keys.field.dtype);
  Split parts =
      split_where(all_samples(samples), keys, [&](double x) { return rounded.contains(x); });
  if (parts.held_out.size() == 0 || parts.rest.size() == 0) {
    fail<InputError>("the range holds {} of the samples, which have {}",
                     parts.held_out.size() == 0 ? "none" : "all",
                     keys.extent(all_samples(samples)));
  }
  return parts;
}

std::vector<double> distinct_keys(const Runs& chosen, const Keys& keys) {
  std::unordered_set<double> seen;
  keys.visit(chosen, [&](Dataset::Indices samples, std::span<const double> values) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (std::isnan(values[i])) {
        fail<InputError>(
            "sample {} (counting from 0) has no value of '{}', and so no group; in a job, "
            "group = false splits single samples",
            samples[i], keys.field.name);
      }
      if (i == 0 || values[i] != values[i - 1]) seen.insert(values[i]);
    }
  });
  std::vector<double> rising(seen.begin(), seen.end());
  std::ranges::sort(rising);
  return rising;
}

Split split_groups(const Runs& chosen, const Keys& keys, double fraction,
                   const Generator* generator) {
  const std::vector<double> groups = distinct_keys(chosen, keys);
  const std::int64_t count = std::ssize(groups);
  const std::int64_t first_held =
      count - count_held_out(count, fraction, fmt::format("values of '{}'", keys.field.name));
  const std::vector<std::int64_t> order =
      generator != nullptr ? generator->permutation(count).to_vector<std::int64_t>()
                           : Run{0, count}.indices();
  std::unordered_set<double> held;
  for (std::int64_t i = first_held; i < count; ++i) held.insert(groups[order[i]]);
  return split_where(chosen, keys, [&](double key) { return held.contains(key); });
}

}  // namespace io

DataSplit random_split(const Dataset& data, double fraction, const Generator& generator) {
  const std::int64_t block = data.streaming() ? data.streaming()->block : 0;
  return io::split_at_random(data.size(), fraction, block, generator).of(data);
}

DataSplit tail_split(const Dataset& data, double fraction) {
  return io::split_off_tail(data.size(), fraction).of(data);
}

DataSplit group_split(const Dataset& data, const Tensor& groups, double fraction,
                      const Generator& generator) {
  const io::Keys keys = io::keys_in(groups, "groups", data);
  return io::split_groups(io::all_samples(data.size()), keys, fraction, &generator).of(data);
}

DataSplit range_split(const Dataset& data, const Tensor& values, double least, double most) {
  return io::split_range(data.size(), io::keys_in(values, "values", data), {least, most}).of(data);
}

}  // namespace glia
