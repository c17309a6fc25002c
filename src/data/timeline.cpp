#include "data/timeline.hpp"

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "io/blame.hpp"
#include "signature/units.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <sstream>

namespace glia::io {
namespace {

constexpr const char* month_units = "months";
/// The share of a step by which another may differ, beside the rounding of the times.
constexpr double step_jitter = 1e-3;

std::int64_t month_number(const TimeScale& scale, double time) {
  const std::string date = scale.date_of(time);
  char* end = nullptr;
  const std::int64_t year = std::strtoll(date.c_str(), &end, 10);
  return 12 * year + (*end == '-' ? std::strtoll(end + 1, nullptr, 10) - 1 : 0);
}

/// The time at which this share of a month has passed.
double time_in_month(const TimeScale& scale, std::int64_t month, double share) {
  const std::int64_t within = (month % 12 + 12) % 12;
  const auto [begin, end] =
      scale.span_of(fmt::format("{:04}-{:02}", (month - within) / 12, within + 1));
  return begin + share * (end - begin);
}

/// The number of the fewest digits that is this close, such as 0.1 for a step in float32.
double shortest_near(double value, double error) {
  for (int digits = 1; digits < 17; ++digits) {
    const double rounded = std::strtod(fmt::format("{:.{}g}", value, digits).c_str(), nullptr);
    if (std::abs(rounded - value) <= error) return rounded;
  }
  return value;
}

std::string scale_name(const Signature::Axis& axis) {
  return axis.units + (axis.calendar.empty() ? "" : ", " + axis.calendar);
}

/// "6 hours" for 21600 seconds, and "1 month".
std::string spelled_step(double step, std::string units) {
  for (const auto& [name, seconds] : {std::pair("days", 86400), {"hours", 3600}, {"minutes", 60}}) {
    if (units != "seconds" || std::fmod(step, seconds) != 0) continue;
    step /= seconds;
    units = name;
  }
  if (step == 1 && units.size() > 3 && units.ends_with('s') &&
      (units == month_units || seconds_in(units) > 0))
    units.pop_back();
  return fmt::format("{:.7g}{}{}", step, units.empty() ? "" : " ", units);
}

/// Whether a scalar says when a file is, or which part of a series.
bool tells_when(std::string name, const std::string& units) {
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const std::array words{"time", "date", "year", "season", "month", "week",
                         "day",  "hour", "step", "iter",   "cycle", "expver"};
  // Not the end of another word, as in "candidate".
  const auto is_in_name = [&](const char* word) {
    return name.starts_with(word) || name.find(std::string("_") + word) != name.npos;
  };
  return is_time({.units = units}) || std::ranges::any_of(words, is_in_name);
}

std::map<std::string, std::string> scalars_of(const FileCount& count) {
  // A text may be stored letter by letter.
  constexpr std::int64_t most_letters = 256;
  const ArrayFile& file = *count.file;
  const std::optional<Annotations> own = file.annotations(count.variable);
  const Config* list = own ? own->attributes.find("coordinates") : nullptr;
  if (list == nullptr || list->kind() != Config::Kind::text) return {};
  const std::string group = count.variable.substr(0, count.variable.rfind('/') + 1);
  std::map<std::string, std::string> scalars;
  std::istringstream names(list->as<std::string>());
  for (std::string name; names >> name;) {
    const std::string path = group + name;
    const std::optional<Annotations> found = file.annotations(path);
    if (!found || !found->dimensions.empty() ||
        tells_when(name, found->has_numbers ? file.info(path).units : ""))
      continue;
    scalars[name] = found->has_numbers
                        ? fmt::format("{}", file.read_whole(path).to(DType::float64).item<double>())
                        : fmt::format("{}", fmt::join(file.read_texts(path, 0, most_letters), ""));
  }
  return scalars;
}

/// Among files of one time each, what changes with every file counts the times.
void forget_counters(std::vector<FileTimes>& files) {
  if (files.empty() ||
      std::ranges::any_of(files, [](const FileTimes& file) { return file.count > 1; }))
    return;
  for (const auto& scalar : std::map(files[0].scalars)) {
    const auto stays = [&](const FileTimes& a, const FileTimes& b) {
      return a.scalars.contains(scalar.first) && b.scalars.contains(scalar.first) &&
             a.scalars.at(scalar.first) == b.scalars.at(scalar.first);
    };
    if (std::ranges::adjacent_find(files, stays) != files.end()) continue;
    for (FileTimes& file : files) file.scalars.erase(scalar.first);
  }
}

}  // namespace

bool have_same_trajectories(const FileTimes& a, const FileTimes& b) {
  const auto agree = [](const Signature::Axis& x, const Signature::Axis& y) {
    return x.coordinates == y.coordinates && x.labels == y.labels;
  };
  const auto is_shared = [&](const auto& scalar) {
    const auto twin = b.scalars.find(scalar.first);
    return twin == b.scalars.end() || twin->second == scalar.second;
  };
  return a.trajectories == b.trajectories && std::ranges::all_of(a.scalars, is_shared) &&
         std::ranges::equal(a.others, b.others, agree);
}

Signature::Axis dated_axis(const std::string& name, const Names& dates, const std::string& origin) {
  Signature::Axis axis{
      .name = name, .units = "seconds since 1970-01-01", .calendar = "proleptic_gregorian"};
  const TimeScale scale = TimeScale::of(axis.units, axis.calendar).value();
  for (const std::string& date : dates)
    axis.coordinates.push_back(blaming(origin, [&] { return scale.span_of(date).first; }));
  return axis;
}

std::vector<FileTimes> times_of(const std::vector<FileCount>& files) {
  std::vector<FileTimes> all;
  for (const FileCount& file : files) {
    const std::size_t last = file.sizes.size() - 1;
    FileTimes& times = all.emplace_back(
        FileTimes{file.origin, file.sizes.range(0, last).numel(), file.sizes[last]});
    if (!file.file) continue;
    if (files.size() > 1) times.scalars = scalars_of(file);
    for (std::size_t i = 0; i < last; ++i) times.others.push_back(sample_axis(file, i));
    times.time = sample_axis(file, last);
    if (times.time.coordinates.empty() && !times.time.labels.empty())
      times.time = dated_axis(times.time.name, times.time.labels, file.origin);
    if (times.time.coordinates.empty() && !file.labels[last].numbers.empty() && times.count > 0) {
      fail<InputError>("{} has missing values, so the steps between its times are unknown",
                       file.file->origin(file.labels[last].numbers));
    }
  }
  forget_counters(all);
  return all;
}

std::int64_t Stretch::sample(std::int64_t trajectory, std::int64_t position) const {
  const Piece& own = std::ranges::upper_bound(pieces_, position, {}, &Piece::start)[-1];
  return own.first_sample + trajectory * own.stride + position - own.start;
}

Timeline::Timeline(const std::vector<FileTimes>& files, const Signature::Rollout& known) {
  Moments moments = read_moments(files);
  count_months(moments, known);
  if (has_times_) find_step(moments);
  adopt_step(known, files.at(0).origin);
  std::size_t next = 0, start = 0;
  std::int64_t earlier = 0;
  for (std::size_t f = 0; f < files.size(); ++f) {
    const FileTimes& file = files[f];
    for (std::int64_t i = 0; i < file.count; ++i, ++next) {
      const bool goes_on =
          next > 0 && !file.breaks.contains(i) &&
          (has_times_ ? follows(moments[start], moments[next - 1], moments[next], files) : i > 0);
      if (!goes_on) stretches_.emplace_back().trajectories = file.trajectories;
      if (i == 0 || moments[next].is_break || moments[next].tick <= moments[next - 1].tick)
        start = next;
      Stretch& stretch = stretches_.back();
      if (i == 0 || !goes_on)
        stretch.pieces_.push_back({stretch.length_, earlier + i, file.count, f});
      stretch.times.push_back(moments[next].time);
      ++stretch.length_;
    }
    earlier += file.trajectories * file.count;
  }
}

Timeline::Moments Timeline::read_moments(const std::vector<FileTimes>& files) {
  const auto has_times = [](const FileTimes& file) { return !file.time.coordinates.empty(); };
  const auto found = std::ranges::find_if(files, has_times);
  has_times_ = found != files.end();
  const FileTimes& first = has_times_ ? *found : files.at(0);
  axis_ = {.name = first.time.name, .units = first.time.units, .calendar = first.time.calendar};
  scale_ = TimeScale::of(axis_.units, axis_.calendar);
  Moments moments;
  for (std::size_t f = 0; f < files.size(); ++f) {
    const FileTimes& file = files[f];
    if (!has_times_) {
      for (std::int64_t i = 0; i < file.count; ++i) moments.push_back({1.0 * i, 1.0 * i, 0, f});
    }
    if (!has_times_ || file.count == 0) continue;
    if (!has_times(file))
      fail<InputError>("{} has no coordinates of '{}', but {} has", file.origin, axis_.name,
                       first.origin);
    const std::optional<TimeScale> own = TimeScale::of(file.time.units, file.time.calendar);
    if (own && scale_ ? !own->has_calendar_of(*scale_)
                      : are_other_units(file.time.units, axis_.units)) {
      fail<InputError>("{} has '{}' in '{}', but {} has it in '{}'", file.origin, axis_.name,
                       scale_name(file.time), first.origin, scale_name(axis_));
    }
    const bool converts = own && scale_ && file.time.units != axis_.units;
    const double factor = converts ? scale_->day() / own->day() : 1;
    // Times may have been float32 before they were stored as float64.
    const bool is_single = std::ranges::all_of(file.time.coordinates,
                                               [](double x) { return static_cast<float>(x) == x; });
    for (const double stored : file.time.coordinates) {
      if (!std::isfinite(stored))
        fail<InputError>("{} lacks a value of '{}', so its steps are unknown", file.origin,
                         axis_.name);
      const double time = converts ? own->on(*scale_, stored) : stored;
      const double rounding =
          (is_single ? 0x1p-24 * std::abs(stored) * factor : 0) + 0x1p-50 * std::abs(time);
      moments.push_back({time, time, rounding, f});
    }
    for (const std::int64_t i : file.breaks) moments.end()[i - file.count].is_break = true;
  }
  return moments;
}

void Timeline::count_months(Moments& moments, const Signature::Rollout& known) {
  if (!scale_ || moments.empty() || (known.step > 0 && known.units != month_units)) return;
  const auto is_short = [&](const Moment& a, const Moment& b) {
    return b.time > a.time && b.time - a.time < 27 * scale_->day();
  };
  if (std::ranges::adjacent_find(moments, is_short) != moments.end()) return;
  if (known.step == 0 && std::ranges::is_sorted(moments, std::greater(), &Moment::time)) return;
  // Monthly data are dated by the beginning, the middle or the end, sometimes in whole days.
  double least_spread = 1.5 * scale_->day();
  for (const double share : {0.0, 0.5, 1.0}) {
    std::vector<double> offsets(moments.size());
    std::ranges::transform(moments, offsets.begin(), [&](const Moment& each) {
      return each.time - time_in_month(*scale_, month_number(*scale_, each.time), share);
    });
    const auto [least, most] = std::ranges::minmax(offsets);
    // Of a single time, only its distance from each of those tells.
    const double spread = most - least + 1e-3 * std::abs(most);
    if (spread < least_spread) std::tie(least_spread, place_in_month_) = std::pair(spread, share);
  }
  for (Moment& each : moments) {
    if (place_in_month_)
      each = {each.time, 1.0 * month_number(*scale_, each.time), 0, each.file, each.is_break};
  }
}

void Timeline::find_step(const Moments& moments) {
  std::vector<double> steps;
  for (std::size_t i = 1; i < moments.size(); ++i) {
    if (moments[i].tick > moments[i - 1].tick && !moments[i].is_break)
      steps.push_back(moments[i].tick - moments[i - 1].tick);
  }
  if (steps.empty()) return;
  // With the least, one stray time would make a gap of every other step.
  const auto middle = steps.begin() + (std::ssize(steps) - 1) / 2;
  std::ranges::nth_element(steps, middle);
  double total = 0, error = 0, count = 0;
  bool goes_on = false;
  for (std::size_t i = 1; i < moments.size(); ++i) {
    const Moment &last = moments[i - 1], &next = moments[i];
    const double slack = 2 * (last.rounding + next.rounding) + step_jitter * *middle;
    const bool is_usual = std::abs(next.tick - last.tick - *middle) <= std::min(slack, *middle / 4);
    // Within a run of steps, the rounding of all but its ends cancels.
    if (is_usual != goes_on) error += last.rounding;
    if (is_usual) std::tie(total, count) = std::pair(total + (next.tick - last.tick), count + 1);
    goes_on = is_usual;
  }
  step_error_ = (error + (goes_on ? moments.back().rounding : 0)) / count;
  step_ = shortest_near(total / count, std::min(step_error_, step_jitter * *middle));
}

void Timeline::adopt_step(const Signature::Rollout& known, const std::string& origin) {
  if (known.step == 0) return;
  const double own_unit = seconds_in(step_units()), known_unit = seconds_in(known.units);
  const bool converts = own_unit > 0 && known_unit > 0;
  const double wanted = converts ? known.step * known_unit / own_unit : known.step;
  const bool has_other_units = !converts && are_other_units(step_units(), known.units);
  if (has_other_units ||
      (step_ > 0 &&
       std::abs(step_ - wanted) > step_jitter * wanted + std::min(step_error_, wanted / 4))) {
    fail<InputError>("{} has '{}' in steps of {}, but the model steps by {}", origin, axis_.name,
                     step_ > 0 ? describe_step(step_) : step_units(),
                     spelled_step(known.step, known.units));
  }
  if (step_ == 0 || std::abs(step_ - wanted) <= step_error_) step_ = wanted;
}

bool Timeline::follows(const Moment& first, const Moment& last, const Moment& next,
                       const std::vector<FileTimes>& files) const {
  const FileTimes &before = files[last.file], &file = files[next.file];
  const bool is_new_file = last.file != next.file;
  const double distance = next.tick - last.tick, rounding = 2 * (last.rounding + next.rounding);
  if (is_new_file && (distance <= 0 || !have_same_trajectories(before, file))) return false;
  if (file.may_restart && distance < 0 && next.tick <= first.tick && first.tick < last.tick)
    return false;
  const double steps = distance > 0 ? std::round(distance / step_) : 0;
  const double slack = rounding + step_jitter * step_ + steps * step_error_;
  if (steps >= 1 &&
      std::abs(distance - steps * step_) <= (steps > 1 ? slack : std::min(slack, step_ / 4)))
    return steps == 1;
  // Another run may begin at any time.
  if (is_new_file && before.count > 1 && file.count > 1) return false;
  const bool is_too_coarse = step_ > 0 && rounding > step_ / 4;
  fail<InputError>(
      "{} has uneven time steps: '{}' goes from {} to {}, but {}{}", file.origin, axis_.name,
      describe(last.time), describe(next.time),
      distance > 0 ? "its usual step is " + describe_step(step_) : "times must rise",
      is_too_coarse ? "; float32 cannot resolve such times, so store them as float64" : "");
}

std::string Timeline::step_units() const {
  return place_in_month_ ? month_units : step_of(axis_.units);
}

std::string Timeline::describe_step(double step) const { return spelled_step(step, step_units()); }

double Timeline::after(double time, std::int64_t steps) const {
  if (!has_times_) return time + steps;
  if (!scale_ || !place_in_month_) return time + steps * step_;
  const std::int64_t month = month_number(*scale_, time);
  return time - time_in_month(*scale_, month, *place_in_month_) +
         time_in_month(*scale_, month + std::llround(steps * step_), *place_in_month_);
}

std::string Timeline::describe(double time) const {
  if (scale_) return scale_->date_of(time);
  return fmt::format("{:.9g}{}{}", time, axis_.units.empty() ? "" : " ", axis_.units);
}

std::string Timeline::checksum() const {
  std::uint64_t hash = 0;
  for (const Stretch& stretch : stretches_) {
    const std::array sizes{stretch.trajectories, stretch.length()};
    hash = hash_bytes(std::as_bytes(std::span(sizes)), hash);
  }
  return fmt::format("{:016x}", hash);
}

double Timeline::tolerance(double time) const {
  const double step = after(time, 1) - time, rounding = 0x1p-23 * std::abs(time);
  return step > 0 ? std::min(step_jitter * step + rounding, step / 4) : rounding;
}

double Timeline::time_in(const std::string& units, const std::string& calendar, double time) const {
  const std::optional<TimeScale> other =
      TimeScale::of(units, calendar.empty() ? axis_.calendar : calendar);
  if (scale_ && other ? scale_->has_calendar_of(*other) : !are_other_units(axis_.units, units))
    return scale_ && other ? scale_->on(*other, time) : time;
  fail<InputError>("'{}' in '{}' cannot be converted to '{}'", axis_.name, scale_name(axis_),
                   scale_name({.units = units, .calendar = calendar}));
}

std::pair<double, double> Timeline::span_of(const std::string& text) const {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  const bool is_number = !text.empty() && *end == '\0' && std::isfinite(number);
  if (!scale_ && !is_number)
    fail<InputError>("'{}' has no dates, so give a number, not '{}'", axis_.name, text);
  const auto [first, next] = scale_ ? scale_->span_of(text) : std::pair(number, number);
  return {first - tolerance(first), std::max(next - tolerance(next), first + tolerance(first))};
}

}  // namespace glia::io
