#pragma once

#include "core/private_api.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace glia {

/// 0 for anything but a fixed length of time, such as "hours" or "days since 2000-01-01".
double seconds_in(const std::string& units);

/// Whether both are stated, and differ in more than their names.
bool are_other_calendars(const std::string& a, const std::string& b);

/// Numbers that count time from a date, in one of the calendars of the CF conventions.
class GLIA_PRIVATE_API TimeScale {
 public:
  /// Empty unless the units count days or less from a date, and the calendar is known. An empty
  /// calendar is the standard one.
  static std::optional<TimeScale> of(const std::string& units, const std::string& calendar = "");

  /// "2000-03-01", or "2000-03-01 06:00:00" unless it is midnight.
  std::string date_of(double time) const;
  /// The start of a year, month, day, hour, minute or second, such as "2001" or "2001-03-01T06:00",
  /// and that of the next. Throws an `InputError` if the calendar has no such date.
  std::pair<double, double> span_of(const std::string& text) const;
  /// The same moment on another scale.
  double on(const TimeScale& other, double time) const;

  /// The lengths of a day and of a mean year, and the midnight that begins the year 2000.
  double day() const;
  double year() const;
  double new_year() const;

  bool has_calendar_of(const TimeScale& other) const { return calendar_ == other.calendar_; }

 private:
  enum class Calendar : std::uint8_t { standard, julian, days_365, days_366, days_360 };
  struct Date;

  /// Counted from one day for all dates.
  std::int64_t day_number(std::int64_t year, std::int64_t month, std::int64_t day) const;
  Date date_at(std::int64_t number) const;
  double seconds_of(const Date& date) const;
  double time_of(const Date& date) const { return (seconds_of(date) - epoch_) / step_; }

  Calendar calendar_ = Calendar::standard;
  /// Otherwise the standard calendar is the Julian one until October 1582.
  bool is_proleptic_ = false;
  /// In seconds.
  double step_ = 0, epoch_ = 0;
};

}  // namespace glia
