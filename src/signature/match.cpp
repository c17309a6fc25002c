#include "signature/match.hpp"

#include "core/fail.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

namespace glia {
namespace {

using Axis = Signature::Axis;

/// "u" and "train", for "u_train-2".
Names words_in(const std::string& name) {
  Names words(1);
  for (const char letter : name) {
    if (std::string_view("_-. ").find(letter) == std::string_view::npos) {
      words.back() += letter;
    } else {
      words.emplace_back();
    }
  }
  std::erase_if(words,
                [](auto& word) { return word.find_first_not_of("0123456789") == word.npos; });
  return words;
}

/// The power of each symbol, so that "m/s", "m s-1" and "m s**-1" are one unit.
std::map<std::string, int> powers_in(const std::string& units) {
  std::map<std::string, int> powers;
  std::size_t at = 0;
  const auto take = [&](bool is_among, std::string_view letters) {
    const std::size_t first = at;
    at = std::min(units.size(), is_among ? units.find_first_not_of(letters, at)
                                         : units.find_first_of(letters, at));
    return units.substr(first, at - first);
  };
  while (at < units.size()) {
    const int sign = take(true, " .*/").find('/') == std::string::npos ? 1 : -1;
    const std::string symbol = take(false, " .*/^-0123456789");
    take(true, "*^");
    const std::string power = take(true, "-0123456789");
    if (!symbol.empty()) powers[symbol] += sign * (power.empty() ? 1 : std::atoi(power.c_str()));
    if (symbol.empty() && power != "1") ++powers[power];
  }
  return powers;
}

bool are_other_units(const std::string& a, const std::string& b) {
  return !a.empty() && !b.empty() && powers_in(a) != powers_in(b);
}

std::string listed(const std::vector<double>& coordinates) {
  constexpr std::size_t most = 8;
  std::string text;
  for (std::size_t i = 0; i < std::min(coordinates.size(), most); ++i) {
    text += fmt::format("{}{:g}", i > 0 ? ", " : "", coordinates[i]);
  }
  return coordinates.size() > most ? text + ", ..." : text;
}

/// Whether two coordinates that both lists have stand in another order, or the lists are sorted in
/// opposite directions.
bool is_reordered(const std::vector<double>& a, const std::vector<double>& b) {
  if (a == b || a.size() < 2 || b.size() < 2) return false;
  const auto direction = [](const std::vector<double>& values) {
    return std::ranges::is_sorted(values) - std::ranges::is_sorted(values, std::greater());
  };
  if (direction(a) * direction(b) != 0) return direction(a) != direction(b);
  std::unordered_map<double, std::int64_t> places;
  for (const double value : a) places.try_emplace(value, places.size());
  std::int64_t last = -1;
  return std::ranges::any_of(b, [&](double value) {
    const auto place = places.extract(value);
    return place && std::exchange(last, place.mapped()) > place.mapped();
  });
}

/// One side may have been rounded to float32.
bool have_same_spacing(const std::vector<double>& a, const std::vector<double>& b, double offset) {
  const auto [least, most] = std::ranges::minmax(a);
  return std::ranges::equal(a, b, [&, span = most - least](double x, double y) {
    return !(std::abs(x + offset - y) > 0x1p-22 * (std::abs(x) + std::abs(y)) + 1e-9 * span);
  });
}

/// Another stretch of the same grid will do, unless each position has statistics of its own. A
/// time is such a stretch whatever it is counted from.
void require_coordinates(const Field& wanted, std::size_t position, const Axis& found,
                         const std::string& origin, const std::string& owner) {
  const Axis& axis = wanted.axes[position];
  const std::vector<double>&own = axis.coordinates, &given = found.coordinates;
  if (own.empty() || given.empty()) return;
  const std::size_t since = axis.units.find(" since ");
  const bool has_positions = std::ranges::count(wanted.per.value_or(Axes()), position) > 0;
  const double offset = has_positions && since == std::string::npos ? 0 : given[0] - own[0];
  const bool is_free = wanted.shape[position] == Signature::dynamic;
  if (!is_reordered(own, given) &&
      (is_free || (have_same_spacing(own, given, offset) &&
                   (since == std::string::npos || found.units.empty() ||
                    found.units.starts_with(axis.units.substr(0, since)))))) {
    return;
  }
  fail<InputError>(
      "{} has '{}' at {}{}{}, but {} has it at {}{}{}; {}", origin, axis.name, listed(given),
      found.units.empty() ? "" : " ", found.units, owner, listed(own),
      axis.units.empty() ? "" : " ", axis.units,
      is_reordered(own, given)
          ? "put them in that order"
          : "a model takes other grids only along an axis that was trained as 'dynamic'");
}

Names axis_names(std::span<const Axis> axes) {
  Names names(axes.size());
  std::ranges::transform(axes, names.begin(), &Axis::name);
  return names;
}

[[noreturn]] void fail_order(const std::string& origin, const Names& found,
                             const std::string& owner, const Names& wanted) {
  fail<InputError>("{} has the dimensions {}, but {} has {}{}; {} them", origin, quoted_list(found),
                   owner, std::ranges::is_permutation(found, wanted) ? "them in the order " : "",
                   quoted_list(wanted),
                   std::ranges::is_permutation(found, wanted) ? "transpose" : "rename");
}

}  // namespace

std::vector<std::size_t> match_names(std::span<const Field> wanted, std::span<const Field> found) {
  const auto refuse = [&](std::string_view hint) {
    fail<InputError>("the model has {}, but the data have {}{}", quoted_list(names_of(wanted)),
                     quoted_list(names_of(found)), hint);
  };
  if (wanted.size() != found.size()) refuse("");
  std::unordered_map<std::string_view, std::size_t> places;
  for (const Field& field : found) places.try_emplace(field.name, &field - found.data());
  std::vector<std::size_t> order;
  for (const Field& field : wanted) {
    if (places.contains(field.name)) order.push_back(places[field.name]);
  }
  if (order.size() == wanted.size()) return order;

  std::multimap<std::string, std::size_t> owners;
  for (const Field& field : wanted) {
    for (const std::string& word : words_in(field.name))
      owners.emplace(word, &field - wanted.data());
  }
  order.clear();
  for (std::size_t i = 0; i < wanted.size(); order.push_back(i++)) {
    if (wanted[i].name == found[i].name) continue;
    if (wanted[i].is_named && found[i].is_named) refuse("");
    const auto is_anothers = [&](const std::string& word) {
      return owners.count(word) == 1 && owners.find(word)->second != i;
    };
    if (places.contains(wanted[i].name) ||
        std::ranges::any_of(words_in(found[i].name), is_anothers)) {
      refuse(", which seem to be out of order");
    }
  }
  return order;
}

void require_match(const Field& wanted, const Field& found, const std::string& origin,
                   const std::string& owner) {
  if (are_other_units(wanted.units, found.units)) {
    fail<InputError>("{} is in '{}', but {} has '{}' in '{}'; convert it", origin, found.units,
                     owner, wanted.name, wanted.units);
  }
  if (wanted.has_any_shape) return;
  if (!conform(found.shape, wanted.shape)) {
    fail<InputError>("{} has samples of shape {}, but {} has '{}' in samples of {}", origin,
                     found.shape, owner, wanted.name, wanted.shape);
  }
  // An axis of size 1 cannot be out of order, and so may be absent or be called anything.
  const auto long_axes = [](const Field& field) {
    std::vector<std::size_t> positions;
    for (std::size_t i = 0; i < field.axes.size(); ++i) {
      if (field.shape[i] != 1) positions.push_back(i);
    }
    return positions;
  };
  const std::vector<std::size_t> own = long_axes(wanted), given = long_axes(found);
  require_same_order(origin, found.axes, owner, wanted.axes);
  for (std::size_t i = 0; i < own.size() && own.size() == given.size(); ++i) {
    const Axis &axis = wanted.axes[own[i]], &other = found.axes[given[i]];
    if (!axis.name.empty() && !other.name.empty() && axis.name != other.name) {
      fail_order(origin, axis_names(found.axes), owner, axis_names(wanted.axes));
    }
    require_coordinates(wanted, own[i], other, origin, owner);
  }
}

void require_same_order(const std::string& origin, std::span<const Axis> axes,
                        const std::string& other, std::span<const Axis> others) {
  const Names own = axis_names(axes), theirs = axis_names(others);
  const Axis* last = nullptr;
  for (const Axis& axis : axes) {
    const bool is_shared = !axis.name.empty() && std::ranges::count(own, axis.name) == 1 &&
                           std::ranges::count(theirs, axis.name) == 1;
    if (!is_shared) continue;
    const Axis& twin = *std::ranges::find(others, axis.name, &Axis::name);
    if (last != nullptr && last > &twin) fail_order(origin, own, other, theirs);
    last = &twin;
    if (!is_reordered(axis.coordinates, twin.coordinates)) continue;
    fail<InputError>("{} has '{}' in the order {}, but {} has {}; put them in one order", origin,
                     axis.name, listed(axis.coordinates), other, listed(twin.coordinates));
  }
}

}  // namespace glia
