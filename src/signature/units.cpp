#include "signature/units.hpp"

#include "signature/dates.hpp"

#include <algorithm>
#include <cctype>
#include <map>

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

/// Old files write all units in capitals, whose case then says nothing. But MW is no mW.
bool has_own_case(const std::string& units) {
  return std::ranges::any_of(units, [](char x) { return x >= 'a' && x <= 'z'; }) ||
         (units.starts_with('M') && units.find_first_of("AJNVW") == 1);
}

/// With "Deg C" as one symbol, and in small letters unless the case counts.
std::string plain_spelling(const std::string& units, bool has_case) {
  std::string small = units;
  for (char& letter : small)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  for (const std::string degrees : {"deg", "degree", "degrees"}) {
    for (const std::string gap : {"", " ", "_"}) {
      if (small == degrees + gap + 'c' || small == degrees + gap + "celsius") return "degC";
      if (small == degrees + gap + 'k') return "K";
    }
  }
  return has_case ? units : small;
}

/// Whether times are counted from different dates, whatever their steps are.
bool have_other_starts(const std::string& a, const std::string& b) {
  const std::string own = a.substr(step_of(a).size()), other = b.substr(step_of(b).size());
  const auto first = TimeScale::of('s' + own), second = TimeScale::of('s' + other);
  return first && second ? first->on(*second, 0) != 0 : own != other;
}

}  // namespace

std::string usual_spelling(const std::string& symbol) {
  static const std::vector<std::vector<std::string>> spellings{
      {"K", "k", "degk", "kelvin", "Kelvin", "degK", "deg_K", "degree_K", "degrees_K"},
      {"degC", "degc", "deg_C", "celsius", "Celsius", "degree_C", "degrees_C", "degree_Celsius"},
      {"m", "meter", "metre"},
      {"km", "kilometer", "kilometre"},
      {"Pa", "pascal", "Pascal", "pa"},
      {"hPa", "hectopascal", "mbar", "mb", "millibar", "hpa"},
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
  const bool has_case = has_own_case(a) && has_own_case(b);
  const Powers own(plain_spelling(step_of(a), has_case)),
      other(plain_spelling(step_of(b), has_case));
  return own.of != other.of || have_other_starts(a, b) ||
         (!own.kind.empty() && !other.kind.empty() && own.kind != other.kind);
}

std::string step_of(const std::string& units) { return units.substr(0, units.find(since)); }

bool is_time(const Signature::Axis& axis) {
  return step_of(axis.units) != axis.units || seconds_in(axis.units) > 0 || axis.name == "time" ||
         axis.name == "Time" || axis.name == "TIME";
}

}  // namespace glia
