#include "signature/dates.hpp"

#include "core/fail.hpp"
#include "signature/units.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <map>
#include <sstream>

namespace glia {
namespace {

constexpr std::int64_t day_seconds = 86400;

std::int64_t floor_quotient(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

}  // namespace

struct TimeScale::Date {
  /// Empty unless it is a year, with any of the smaller parts and a time zone.
  static std::optional<Date> parse(std::string text) {
    for (std::size_t i = 1; i < text.size(); ++i) {
      if (text[i] == 'T' && text[i - 1] >= '0' && text[i - 1] <= '9') text[i] = ' ';
    }
    std::istringstream in(text);
    Date date;
    constexpr std::int64_t most = 1'000'000'000;
    if (!(in >> date.parts[0])) return {};
    for (const char mark : std::string_view("-- ::")) {
      if (in.peek() != mark) break;
      in.ignore();
      if (std::isdigit((in >> std::ws).peek()) == 0) break;
      date.count == 5 ? in >> date.second : in >> date.parts[date.count];
      ++date.count;
    }
    if (std::ranges::any_of(date.parts, [&](auto part) { return part > most || part < -most; }))
      return {};
    // 20010331 and 200103 would pass for years.
    if (date.count == 1 && date.parts[0] >= 100'000) return {};
    std::string zone, rest;
    in >> zone >> rest;
    if (!rest.empty()) return {};
    if (zone.empty() || zone == "Z" || zone == "UTC" || zone == "GMT") return date;
    const bool has_colon = std::erase(zone, ':') > 0;
    int offset = 0;
    if (!(std::istringstream(zone) >> offset) || date.count < 4) return {};
    date.zone = has_colon || zone.size() > 3 ? offset / 100 * 60 + offset % 100 : offset * 60;
    return date;
  }

  /// From the year to the minute.
  std::array<std::int64_t, 5> parts{0, 1, 1, 0, 0};
  double second = 0;
  /// How many of those were written.
  std::size_t count = 1;
  /// Minutes ahead of UTC.
  int zone = 0;
};

double seconds_in(const std::string& units) {
  for (const auto& [name, length] : {std::pair("ns", 1e-9),
                                     {"nanoseconds", 1e-9},
                                     {"microseconds", 1e-6},
                                     {"ms", 1e-3},
                                     {"milliseconds", 1e-3},
                                     {"s", 1},
                                     {"min", 60},
                                     {"h", 3600},
                                     {"d", day_seconds}}) {
    if (usual_spelling(step_of(units)) == name) return length;
  }
  return 0;
}

std::optional<TimeScale> TimeScale::of(const std::string& units, const std::string& calendar) {
  using enum Calendar;
  static const std::map<std::string, Calendar> calendars{
      {"", standard},        {"standard", standard}, {"gregorian", standard},
      {"julian", julian},    {"noleap", days_365},   {"proleptic_gregorian", standard},
      {"365_day", days_365}, {"all_leap", days_366}, {"366_day", days_366},
      {"360_day", days_360}};
  std::string name = calendar;
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const std::size_t start = step_of(units).size() + std::string_view(" since ").size();
  if (start > units.size() || seconds_in(units) == 0 || !calendars.contains(name)) return {};
  std::optional<Date> epoch = Date::parse(units.substr(start));
  if (!epoch) return {};
  TimeScale scale;
  scale.calendar_ = calendars.at(name);
  scale.is_proleptic_ = name == "proleptic_gregorian";
  scale.step_ = seconds_in(units);
  // The calendars of history have no year 0, which matters to days since 4713 BC.
  if (epoch->parts[0] < 0 && scale.calendar_ <= julian && !scale.is_proleptic_) ++epoch->parts[0];
  scale.epoch_ = scale.seconds_of(*epoch);
  return scale;
}

std::int64_t TimeScale::day_number(std::int64_t year, std::int64_t month, std::int64_t day) const {
  if (calendar_ == Calendar::days_360) return 360 * year + 30 * (month - 1) + day;
  const bool is_julian =
      calendar_ == Calendar::julian ||
      (!is_proleptic_ && std::tuple(year, month, day) < std::tuple(1582, 10, 15));
  // In years that begin in March, the leap day comes last.
  const std::int64_t months = 12 * year + month - 3, years = floor_quotient(months, 12);
  const std::int64_t days = 365 * years + (153 * (months - 12 * years) + 2) / 5 + day;
  if (calendar_ == Calendar::days_365) return days;
  if (calendar_ == Calendar::days_366) return days + years;
  return days + floor_quotient(years, 4) +
         (is_julian ? -2 : floor_quotient(years, 400) - floor_quotient(years, 100));
}

TimeScale::Date TimeScale::date_at(std::int64_t number) const {
  auto years = static_cast<std::int64_t>(number / (year() / day()));
  while (day_number(years + 1, 1, 1) <= number) ++years;
  while (day_number(years, 1, 1) > number) --years;
  std::int64_t month = 12, days = 31;
  while (day_number(years, month, 1) > number) --month;
  // From the end, since October 1582 lacks some days.
  while (day_number(years, month, days) != number && days > 1) --days;
  return {{years, month, days, 0, 0}};
}

double TimeScale::seconds_of(const Date& date) const {
  const auto& [years, month, days, hour, minute] = date.parts;
  return static_cast<double>(day_number(years, month, days)) * day_seconds + 3600.0 * hour +
         60.0 * (minute - date.zone) + date.second;
}

std::string TimeScale::date_of(double time) const {
  const double exact = epoch_ + time * step_;
  if (!(std::abs(exact) < 1e17)) return fmt::format("{:g}", time);
  const std::int64_t seconds = std::llround(exact), days = floor_quotient(seconds, day_seconds);
  const std::int64_t rest = seconds - days * day_seconds;
  const auto parts = date_at(days).parts;
  std::string text = fmt::format("{:04}-{:02}-{:02}", parts[0], parts[1], parts[2]);
  if (rest != 0) text += fmt::format(" {:02}:{:02}:{:02}", rest / 3600, rest / 60 % 60, rest % 60);
  return text;
}

std::pair<double, double> TimeScale::span_of(const std::string& text) const {
  const std::optional<Date> date = Date::parse(text);
  const auto exists = [&](const Date& given) {
    const auto& [years, month, days, hour, minute] = given.parts;
    if (month > 12 || days > 31) return false;
    const auto found = date_at(day_number(years, month, days)).parts;
    return found[1] == month && found[2] == days && hour < 24 && minute < 60 && given.second < 60;
  };
  if (!date || !exists(*date))
    fail<InputError>("'{}' is no date of the data's calendar; write it as 2001-03-31", text);
  Date next = *date;
  if (date->count < 3) {
    ++next.parts[date->count - 1];
  } else {
    next.second += std::array{day_seconds + 0.0, 3600.0, 60.0, 1.0}[date->count - 3];
  }
  return {time_of(*date), time_of(next)};
}

double TimeScale::on(const TimeScale& other, double time) const {
  return (time * step_ + (epoch_ - other.epoch_)) / other.step_;
}

bool are_other_calendars(const std::string& a, const std::string& b) {
  if (a.empty() || b.empty()) return false;
  const auto own = TimeScale::of("d since 1", a), other = TimeScale::of("d since 1", b);
  return own && other ? !own->has_calendar_of(*other) : a != b;
}

double TimeScale::day() const { return day_seconds / step_; }

double TimeScale::year() const {
  return static_cast<double>(day_number(2400, 1, 1) - day_number(2000, 1, 1)) / 400 * day();
}

double TimeScale::new_year() const { return time_of({{2000, 1, 1, 0, 0}}); }

}  // namespace glia
