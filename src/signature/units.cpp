#include "signature/units.hpp"

#include "signature/dates.hpp"

#include <algorithm>
#include <chrono>
#include <map>
#include <sstream>

namespace glia {
namespace {

constexpr std::string_view since = " since ";

/// Units by their symbols, so that "m/s", "m s-1" and "m s**-1" are one.
struct Powers {
  explicit Powers(const std::string& units) {
    std::size_t at = 0;
    const auto take = [&](bool is_among, std::string_view letters) {
      const std::size_t first = at;
      at = std::min(units.size(), is_among ? units.find_first_not_of(letters, at)
                                           : units.find_first_of(letters, at));
      return units.substr(first, at - first);
    };
    while (at < units.size()) {
      const int sign = take(true, " .*/").find('/') == std::string::npos ? 1 : -1;
      const std::string symbol = usual_spelling(take(false, " .*/^-0123456789"));
      take(true, "*^");
      const std::string power = take(true, "-0123456789");
      const bool is_direction = symbol == "degrees_north" || symbol == "degrees_east";
      if (is_direction) kind += symbol;
      if (!symbol.empty())
        of[is_direction ? "degree" : symbol] +=
            sign * (power.empty() ? 1 : std::atoi(power.c_str()));
      if (symbol.empty() && !power.empty() && power != "1") ++of[power];
    }
    for (const auto& [symbol, power] : of) {
      if (power == 0) kind += symbol == "g" ? "kg" : symbol;
    }
    std::erase_if(of, [](const auto& entry) { return entry.second == 0; });
  }

  std::map<std::string, int> of;
  /// What a ratio is of, or an angle's direction. "1" will do for kg/kg, but mol/mol will not.
  std::string kind;
};

/// The date that times are counted from, in seconds since 1970.
std::optional<double> epoch_of(const std::string& units) {
  const std::size_t at = units.find(since);
  if (at == std::string::npos) return {};
  std::string date = units.substr(at + since.size());
  std::ranges::replace_if(
      date, [](char letter) { return letter < '0' || letter > '9'; }, ' ');
  int year = 0, month = 1, day = 1, hour = 0, minute = 0, second = 0;
  std::istringstream(date) >> year >> month >> day >> hour >> minute >> second;
  const std::chrono::sys_days start = std::chrono::year(year) / month / day;
  return 86400.0 * start.time_since_epoch().count() + 3600.0 * hour + 60.0 * minute + second;
}

}  // namespace

std::string usual_spelling(const std::string& symbol) {
  static const std::vector<std::vector<std::string>> spellings{
      {"K", "kelvin", "Kelvin", "degK", "deg_K", "degree_K", "degrees_K"},
      {"degC", "deg_C", "celsius", "Celsius", "degree_C", "degrees_C", "degree_Celsius"},
      {"m", "meter", "metre"},
      {"km", "kilometer", "kilometre"},
      {"Pa", "pascal", "Pascal"},
      {"hPa", "hectopascal", "mbar", "mb", "millibar"},
      {"s", "sec", "second"},
      {"min", "minute"},
      {"h", "hr", "hour"},
      {"d", "day"},
      {"degree", "deg"},
      {"degrees_north", "degree_north", "degrees_N", "degree_N", "degreesN", "degreeN"},
      {"degrees_east", "degree_east", "degrees_E", "degree_E", "degreesE", "degreeE"}};
  for (const std::vector<std::string>& same : spellings) {
    // "days" is a plural, but "ms" is not.
    const auto is_it = [&](const std::string& name) {
      return symbol == name || (name.size() > 2 && symbol == name + 's');
    };
    if (std::ranges::any_of(same, is_it)) return same[0];
  }
  return symbol;
}

bool are_other_units(const std::string& a, const std::string& b) {
  const auto is_blank = [](const std::string& units) {
    return units.find_first_not_of(' ') == std::string::npos;
  };
  if (a == b || is_blank(a) || is_blank(b)) return false;
  const Powers own(step_of(a)), other(step_of(b));
  return own.of != other.of || epoch_of(a) != epoch_of(b) ||
         (!own.kind.empty() && !other.kind.empty() && own.kind != other.kind);
}

std::string step_of(const std::string& units) { return units.substr(0, units.find(since)); }

bool is_time(const Signature::Axis& axis) {
  return epoch_of(axis.units) || seconds_in(axis.units) > 0 || axis.name == "time";
}

std::vector<double> times_in(const std::string& units, const Signature::Axis& axis) {
  const std::optional<double> from = epoch_of(axis.units), to = epoch_of(units);
  const double step = seconds_in(axis.units), new_step = seconds_in(units);
  if (!from || !to || step == 0 || new_step == 0) return {};
  std::vector<double> times = axis.coordinates;
  for (double& time : times) time = (time * step + (*from - *to)) / new_step;
  return times;
}

}  // namespace glia
