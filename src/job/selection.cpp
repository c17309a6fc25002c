#include "job/selection.hpp"

#include <glia/ops.hpp>

#include "data/categories.hpp"
#include "io/blame.hpp"
#include "job/job_file.hpp"
#include "signature/dates.hpp"
#include "signature/units.hpp"

#include <algorithm>

namespace glia::job {
namespace {

using Test = std::function<bool(double)>;

Signature::Axis first_position(const Samples& samples, std::size_t dimension) {
  const io::FileCount& first = samples.grid[0];
  return io::sample_axis(first, dimension,
                         io::Run{0, std::min<std::int64_t>(first.sizes[dimension], 1)});
}

/// Keys that follow from the number of a sample's file, and its position along one dimension.
io::Keys keys_along(const Samples& samples, std::size_t dimension, Field field,
                    std::function<double(std::size_t, std::int64_t)> key) {
  std::vector<std::int64_t> starts{0}, strides, sizes;
  for (const io::FileCount& file : samples.grid) {
    starts.push_back(starts.back() + file.sizes.numel());
    strides.push_back(file.sizes.range(dimension + 1, file.sizes.size()).numel());
    sizes.push_back(file.sizes[dimension]);
  }
  field.dtype = DType::float64;
  return {std::move(field), [=, key = std::move(key)](Dataset::Indices indices) {
            std::vector<double> keys(indices.size());
            std::ranges::transform(indices, keys.begin(), [&](std::int64_t sample) {
              const std::size_t file =
                  std::ranges::upper_bound(starts, sample) - starts.begin() - 1;
              return key(file, (sample - starts[file]) / strides[file] % sizes[file]);
            });
            return tensor(keys);
          }};
}

/// Gives the field the texts as its classes.
Tensor classified(Field& field, const Names& texts) {
  std::set<std::string> distinct(texts.begin(), texts.end());
  distinct.erase("");
  field.kind = Kind::label;
  field.classes.assign(distinct.begin(), distinct.end());
  return io::positions_among(field, texts, {});
}

io::Keys labels_along(const Samples& samples, std::size_t dimension, const std::string& name) {
  Names labels;
  std::vector<std::int64_t> firsts;
  for (const io::FileCount& file : samples.grid) {
    firsts.push_back(std::ssize(labels));
    std::ranges::move(io::sample_axis(file, dimension).labels, std::back_inserter(labels));
    labels.resize(firsts.back() + file.sizes[dimension]);
  }
  Field field{name};
  const auto keys = classified(field, labels).to_vector<double>();
  return keys_along(samples, dimension, field, [=](std::size_t file, std::int64_t index) {
    return keys[firsts[file] + index];
  });
}

io::Keys variable_keys(const Samples& samples, const Config& entry) {
  Column column = samples.open_beside(entry);
  if (!column.values.defined())
    column.values = classified(column.field, std::exchange(column.labels, {}));
  if (column.field.shape.numel() != 1) {
    entry.refuse(fmt::format(
        "{} has {} values in each sample, and so cannot tell samples apart; its dimensions would "
        "have to be in sample_dims",
        column.origin(), column.field.shape.numel()));
  }
  return {column.field,
          [column](Dataset::Indices indices) { return flatten(column.rows(indices)); }};
}

bool is_open_end(const Config& end) {
  return end == Config("") || (end.kind() == Config::Kind::real && std::isinf(end.as<double>()));
}

io::Range range_of(const Field& field, const Config& condition) {
  const std::vector<Config> ends = one_or_many(condition);
  if (ends.empty() || ends.size() > 2) {
    condition.refuse(
        fmt::format("'{}' takes one value, or the first and the last of a range, not {}",
                    field.name, to_string(condition)));
  }
  const auto is_date = [](const Config& end) {
    return end.kind() == Config::Kind::text && !is_open_end(end);
  };
  if (TimeScale::of(field.units, field.calendar) || std::ranges::any_of(ends, is_date)) {
    const auto date = [&](const Config& end) {
      if (is_open_end(end)) return std::string();
      // 2009 could be a year or a count of days.
      if (!is_date(end))
        end.refuse(
            fmt::format("'{}' has dates; write them as \"2009\" or \"2009-06-30\"", field.name));
      return end.as<std::string>();
    };
    return io::dates_between(field, date(ends.front()), date(ends.back()));
  }
  io::Range range;
  if (!is_open_end(ends.front())) range.least = ends.front().as<double>();
  if (!is_open_end(ends.back())) range.most = ends.back().as<double>();
  return range.rounded_to(field.dtype);
}

/// A range of longitudes may go round the globe, however the file counts them.
Test test_of_numbers(const Field& field, const Config& condition) {
  const io::Range range = range_of(field, condition);
  if (usual_spelling(field.units) != "degrees_east" || !std::isfinite(range.most - range.least))
    return [range](double key) { return range.contains(key); };
  const double extent = range.most - range.least + (range.most < range.least ? 360 : 0);
  // Of float32 near 360.
  constexpr double rounding = 2e-5;
  return [range, extent](double key) {
    const double east = key - range.least + rounding;
    return east - 360 * std::floor(east / 360) <= extent + 2 * rounding;
  };
}

/// When each of some texts begins, if all are dates.
std::optional<std::vector<double>> dates_in(const Names& texts, const TimeScale& scale) try {
  std::vector<double> times;
  for (const std::string& text : texts) {
    // With a shorter year, as in "10-1", it is more likely an id.
    if (text.find('-') != 4) return {};
    times.push_back(scale.span_of(text).first);
  }
  return times;
} catch (const InputError&) {
  return {};
}

/// Texts are listed one by one, unless they are dates.
Test test_of_texts(const Field& field, const Config& condition) {
  const Field times{.name = field.name, .dtype = DType::float64, .units = "s since 2000-01-01"};
  std::vector<bool> passes(field.classes.size());
  if (const auto dates = dates_in(field.classes, TimeScale::of(times.units).value())) {
    const io::Range range = range_of(times, condition);
    for (std::size_t i = 0; i < passes.size(); ++i) passes[i] = range.contains((*dates)[i]);
  } else {
    for (const Config& text : one_or_many(condition)) passes[text.choice(field.classes)] = true;
  }
  return [passes](double key) {
    return key >= 0 && key < passes.size() && passes[static_cast<std::size_t>(key)];
  };
}

}  // namespace

io::Keys positions_along(const Samples& samples, const std::string& dimension) {
  const Names names = io::sample_dimensions(samples.grid[0]);
  const std::size_t axis = std::ranges::find(names, dimension) - names.begin();
  const bool counts_on = is_time(first_position(samples, axis));
  std::vector<std::int64_t> firsts{0};
  for (const io::FileCount& file : samples.grid)
    firsts.push_back(counts_on ? firsts.back() + file.sizes[axis] : 0);
  return keys_along(samples, axis, {dimension}, [firsts](std::size_t file, std::int64_t index) {
    return static_cast<double>(firsts[file] + index);
  });
}

io::Keys keys_of(const Samples& samples, const Config& entry) {
  if (entry.kind() == Config::Kind::table) return variable_keys(samples, entry);
  const auto name = entry.as<std::string>();
  const Names names = io::sample_dimensions(samples.grid[0]);
  const std::size_t axis = std::ranges::find(names, name) - names.begin();
  if (samples.has(name)) {
    // The dimension's own variable may only count, while another has the dates.
    const std::string other = axis < names.size() ? samples.grid[0].labels[axis].numbers : "";
    const bool has_other_dates = !other.empty() && other != name &&
                                 is_time({.units = samples.grid[0].file->info(other).units});
    return variable_keys(samples, has_other_dates ? Config(other) : entry);
  }
  if (name == "file") {
    return keys_along(samples, 0, {name}, [](std::size_t file, std::int64_t /*index*/) {
      return static_cast<double>(file);
    });
  }
  if (axis == names.size()) return variable_keys(samples, entry);
  const Signature::Axis first = first_position(samples, axis);
  if (is_time(first) && !first.coordinates.empty())
    return variable_keys(samples, samples.grid[0].labels[axis].numbers);
  return first.labels.empty() ? positions_along(samples, name) : labels_along(samples, axis, name);
}

io::Keys comparable_keys(const Samples& samples, const Config& entry) {
  io::Keys keys = keys_of(samples, entry);
  const auto own = TimeScale::of(keys.field.units, keys.field.calendar);
  const auto common = TimeScale::of("s since 2000-01-01", keys.field.calendar);
  if (!own || !common) return keys;
  keys.read = [read = keys.read, factor = common->day() / own->day(),
               offset = own->on(*common, 0)](Dataset::Indices indices) {
    return round(read(indices).to(DType::float64) * factor + offset);
  };
  return keys;
}

std::optional<TimeDimension> time_dimension(const Samples& samples) {
  std::optional<TimeDimension> found;
  const Names names = io::sample_dimensions(samples.grid[0]);
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Signature::Axis axis = first_position(samples, i);
    const TimeDimension own{names[i], !axis.coordinates.empty()};
    if (step_of(axis.units) != axis.units) return own;
    if (is_time(axis) && !found) found = own;
  }
  return found;
}

std::string clash_of_times(const Samples& samples, const Config& time) try {
  keys_of(samples, time);
  return "";
} catch (const InputError& error) {
  return error.what();
}

io::Runs select_samples(const Samples& samples, const Config& conditions, bool is_inherited) {
  check_keys(conditions, conditions.keys());
  io::Runs chosen = samples.numbers();
  for (const std::string& name : conditions.keys()) {
    const Config& condition = conditions[name];
    const Config entry = Config(name).set_origin(condition.origin());
    const io::Keys keys = keys_of(samples, entry);
    // Mere positions would pass for coordinates.
    if (keys.field.name == name && keys.field.classes.empty() && !samples.has(name))
      samples.open_beside(entry);
    const auto is_text = [](const Config& each) { return each.kind() == Config::Kind::text; };
    const Test passes = io::blaming(condition.origin(), [&]() -> Test {
      // The flags of a NetCDF variable have both numbers and names.
      if (keys.field.kind == Kind::label ||
          (!keys.field.classes.empty() && std::ranges::any_of(one_or_many(condition), is_text)))
        return test_of_texts(keys.field, condition);
      return test_of_numbers(keys.field, condition);
    });
    io::Runs fewer = io::select(chosen, keys, passes);
    if (fewer.size() == 0) {
      const std::string& origin = condition.origin();
      throw EmptySelection(fmt::format(
          "{}no sample of {} has '{}' in {}; {} have {}{}", origin.empty() ? "" : origin + ": ",
          samples.targets[0].path, name, to_string(condition),
          chosen.size() < samples.targets[0].shape()[0] ? "those that are left" : "they",
          keys.extent(chosen),
          is_inherited ? ". The `where` of [data] holds unless a section has its own, such as {}"
                       : ""));
    }
    chosen = std::move(fewer);
  }
  return chosen;
}

Config with_open_ends(const Config& conditions) {
  Config result = conditions;
  for (const std::string& name : conditions.keys()) {
    std::vector<Config> ends = one_or_many(conditions[name]);
    if (std::ranges::none_of(ends, is_open_end)) continue;
    std::ranges::replace_if(ends, is_open_end, Config(""));
    result.set(name, Config::list(ends).set_origin(conditions[name].origin()));
  }
  return result;
}

}  // namespace glia::job
