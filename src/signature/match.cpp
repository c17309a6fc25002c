#include "signature/match.hpp"

#include <glia/matching.hpp>

#include "core/fail.hpp"
#include "signature/dates.hpp"
#include "signature/units.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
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

/// "200, 500, 850 hPa", or the labels.
std::string listed(const Axis& axis, bool by_labels = false) {
  constexpr std::size_t most = 8;
  const std::size_t size = by_labels ? axis.labels.size() : axis.coordinates.size();
  std::string text;
  for (std::size_t i = 0; i < std::min(size, most); ++i) {
    text += i > 0 ? ", " : "";
    text += by_labels ? '\'' + axis.labels[i] + '\'' : fmt::format("{:.10g}", axis.coordinates[i]);
  }
  if (size > most) text += ", ...";
  return by_labels || axis.units.empty() ? text : text + ' ' + axis.units;
}

bool have_other_labels(const Axis& a, const Axis& b) {
  return !a.labels.empty() && !b.labels.empty() && a.labels != b.labels;
}

template <class T>
bool is_shuffle_of(std::vector<T> a, std::vector<T> b) {
  if (a == b) return false;
  std::ranges::sort(a);
  std::ranges::sort(b);
  return a == b;
}

[[noreturn]] void fail_positions(const std::string& origin, const Axis& found,
                                 const std::string& owner, const Axis& wanted,
                                 std::string_view hint) {
  const bool by_labels = have_other_labels(found, wanted);
  fail<InputError>("{} has '{}' at {}, but {} has {} at {}; {}", origin, found.name,
                   listed(found, by_labels), owner,
                   found.name == wanted.name ? "it" : '\'' + wanted.name + '\'',
                   listed(wanted, by_labels), hint);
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

/// One side may have been rounded to float32, though not by a quarter of a step.
bool have_same_spacing(const std::vector<double>& a, const std::vector<double>& b, double offset) {
  const auto [least, most] = std::ranges::minmax(a);
  const double span = most - least, limit = span > 0 ? span / (4.0 * (a.size() - 1)) : INFINITY;
  return std::ranges::equal(a, b, [&](double x, double y) {
    const double rounding = 0x1p-22 * (std::abs(x) + std::abs(y)) + 1e-9 * span;
    return !(std::abs(x + offset - y) > std::min(rounding, limit));
  });
}

/// Whether the same laws hold all along it, as they do over a map or in time, and do not from one
/// height or wavelength to the next.
bool comes_in_tiles(const Axis& axis) {
  static const Names horizontal{"x", "y", "lat", "lon", "latitude", "longitude", "rlat", "rlon"};
  std::string stem = axis.name.substr(0, axis.name.find('_'));
  for (char& letter : stem)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return is_time(axis) || axis.units.starts_with("degrees_") ||
         std::ranges::count(horizontal, stem) > 0;
}

/// Another tile of the same grid will do, unless each position has statistics of its own. A time
/// is such a tile whatever it is counted from.
void require_coordinates(const Field& wanted, std::size_t position, const Axis& found,
                         const std::string& origin, const std::string& owner) {
  const Axis& axis = wanted.axes[position];
  const bool is_free = wanted.shape[position] == Signature::dynamic;
  if (!(is_free && is_time(axis)) && are_other_units(step_of(axis.units), step_of(found.units))) {
    fail<InputError>("{} has '{}' in the units '{}', but {} has it in '{}'; convert it", origin,
                     found.name, found.units, owner, axis.units);
  }
  const std::vector<double>&own = axis.coordinates, &given = found.coordinates;
  if (is_reordered(own, given) || is_shuffle_of(axis.labels, found.labels))
    fail_positions(origin, found, owner, axis, "put them in that order");
  if (is_free) return;
  const bool has_own_statistics = std::ranges::count(wanted.per.value_or(Axes()), position) > 0;
  const bool keeps_start =
      step_of(axis.units) == axis.units && (has_own_statistics || !comes_in_tiles(axis));
  if ((have_other_labels(axis, found) && !is_time(axis)) ||
      (!own.empty() && !given.empty() &&
       !have_same_spacing(own, given, keeps_start ? 0 : given[0] - own[0]))) {
    fail_positions(origin, found, owner, axis,
                   "a model takes other grids only along an axis that was trained as 'dynamic'");
  }
}

void require_calendar(const std::string& origin, const std::string& name, const std::string& found,
                      const std::string& owner, const std::string& wanted) {
  if (!are_other_calendars(found, wanted)) return;
  fail<InputError>("{} counts '{}' in the calendar '{}', but {} in '{}'", origin, name, found,
                   owner, wanted);
}

/// Either side may leave numbers without a meaning.
void require_classes(const Field& wanted, const Field& found, const std::string& origin,
                     const std::string& owner) {
  const Names& own = wanted.classes;
  for (std::size_t i = 0; i < found.classes.size() && !own.empty(); ++i) {
    const std::string& meaning = found.classes[i];
    if (meaning.empty() || (i < own.size() && own[i] == meaning)) continue;
    const std::size_t place = std::ranges::find(own, meaning) - own.begin();
    const bool is_taken = i < own.size() && !own[i].empty() && own[i] != std::to_string(i);
    if (!is_taken && place == own.size()) continue;
    fail<InputError>("{} has {} for '{}', but {} has {} for '{}'; number them alike", origin, i,
                     meaning, owner, is_taken ? i : place, is_taken ? own[i] : meaning);
  }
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

/// Requires the axes that both have in one order, and returns them in pairs.
std::vector<std::pair<const Axis*, const Axis*>> shared_axes(const std::string& origin,
                                                             std::span<const Axis> axes,
                                                             const std::string& other,
                                                             std::span<const Axis> others) {
  const Names own = axis_names(axes), theirs = axis_names(others);
  std::vector<std::pair<const Axis*, const Axis*>> pairs;
  for (const Axis& axis : axes) {
    const bool is_shared = !axis.name.empty() && std::ranges::count(own, axis.name) == 1 &&
                           std::ranges::count(theirs, axis.name) == 1;
    if (!is_shared) continue;
    const Axis* twin = &*std::ranges::find(others, axis.name, &Axis::name);
    if (!pairs.empty() && pairs.back().second > twin) fail_order(origin, own, other, theirs);
    pairs.emplace_back(&axis, twin);
  }
  return pairs;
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
  // Models from before Glia read calendars have none, and no transform that would need one.
  const bool is_usual = wanted.calendar.empty() && wanted.transform != Config();
  require_calendar(origin, found.name, found.calendar, owner,
                   is_usual ? "standard" : wanted.calendar);
  require_classes(wanted, found, origin, owner);
  if (wanted.has_any_shape) return;
  if (!conform(found.shape, wanted.shape)) {
    const bool is_grid = !found.axes.empty() && found.shape.size() == wanted.shape.size();
    fail<InputError>(
        "{} has samples of shape {}, but {} has '{}' in samples of {}{}", origin, found.shape,
        owner, wanted.name, wanted.shape,
        is_grid ? "; for other sizes, train it with that axis in 'dynamic' of [data]" : "");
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
  shared_axes(origin, found.axes, owner, wanted.axes);
  for (std::size_t i = 0; i < own.size() && own.size() == given.size(); ++i) {
    const Axis &axis = wanted.axes[own[i]], &other = found.axes[given[i]];
    if (!axis.name.empty() && !other.name.empty() && axis.name != other.name) {
      fail_order(origin, axis_names(found.axes), owner, axis_names(wanted.axes));
    }
    require_coordinates(wanted, own[i], other, origin, owner);
  }
}

void require_matching(const Field& wanted, const Field& found, const std::string& origin) {
  if (!found.axes.empty() && found.axes.size() != found.shape.size())
    fail<InputError>("{} has {} axes for the shape {}", origin, found.axes.size(), found.shape);
  require_match(wanted, found, origin);
}

void FileMatcher::add(const Field& found, const std::string& origin, const Names& dynamic) {
  for (auto& [stated, first] : firsts_) {
    auto& [wanted, owner] = first;
    wanted.has_any_shape = !conform(found.shape, wanted.shape, /*may_be_flat=*/false);
    require_match(wanted, found, origin, owner);
  }
  Field wanted = found;
  std::string stated = found.units + found.calendar + quoted_list(found.classes);
  for (std::size_t i = 0; i < found.axes.size(); ++i) {
    const Axis& axis = found.axes[i];
    if (std::ranges::count(dynamic, axis.name) > 0) wanted.shape[i] = Signature::dynamic;
    stated += fmt::format("|{} {} {} {}", axis.name, step_of(axis.units), axis.coordinates.empty(),
                          axis.labels.empty());
  }
  firsts_.try_emplace(stated, std::move(wanted), origin);
}

void require_same_grid(const std::string& origin, std::span<const Axis> axes,
                       const std::string& other, std::span<const Axis> others) {
  constexpr std::string_view reorder = "put them in one order";
  const auto is_shuffled = [](const Axis& a, const Axis& b) {
    return is_shuffle_of(a.coordinates, b.coordinates) || is_shuffle_of(a.labels, b.labels);
  };
  const auto size_of_axis = [](const Axis& axis) {
    return std::max(axis.coordinates.size(), axis.labels.size());
  };
  for (const auto& [axis, twin] : shared_axes(origin, axes, other, others)) {
    if (is_reordered(axis->coordinates, twin->coordinates) || is_shuffled(*axis, *twin))
      fail_positions(origin, *axis, other, *twin, reorder);
    if (size_of_axis(*axis) == size_of_axis(*twin) && size_of_axis(*axis) > 1 && !is_time(*axis)) {
      require_same_positions(origin, *axis, other, *twin,
                             "put them on one grid, or name the dimensions apart");
    }
  }
  // On a square grid, one axis may well count down what the other counts up.
  const auto has_twin = [](const Axis& axis, std::span<const Axis> among) {
    return std::ranges::any_of(among, [&](const Axis& each) {
      return each.name == axis.name ||
             (each.coordinates == axis.coordinates && each.labels == axis.labels);
    });
  };
  for (const Axis& axis : axes) {
    for (const Axis& twin : others) {
      if (!has_twin(axis, others) && !has_twin(twin, axes) && is_shuffled(axis, twin))
        fail_positions(origin, axis, other, twin, reorder);
    }
  }
}

void require_same_positions(const std::string& origin, const Axis& axis, const std::string& other,
                            const Axis& twin, std::string_view hint) {
  const auto differ = [&] {
    if (axis.coordinates.empty() || twin.coordinates.empty()) return false;
    std::vector<double> given = twin.coordinates;
    if (are_other_units(axis.units, twin.units)) {
      const std::string& calendar = axis.calendar.empty() ? twin.calendar : axis.calendar;
      const auto to = TimeScale::of(axis.units, calendar);
      const auto from = TimeScale::of(twin.units, twin.calendar.empty() ? calendar : twin.calendar);
      if (!to || !from) return true;
      for (double& time : given) time = from->on(*to, time);
    }
    // One time has no spacing to limit the rounding, which would be hours for a large count.
    const double own = axis.coordinates[0];
    if (given.size() == 1 && std::abs(own - given[0]) * seconds_in(axis.units) > 1 &&
        static_cast<float>(own) != given[0] && own != static_cast<float>(given[0]))
      return true;
    return !have_same_spacing(axis.coordinates, given, 0);
  };
  require_calendar(origin, axis.name, axis.calendar, other, twin.calendar);
  if (have_other_labels(axis, twin) || differ()) fail_positions(origin, axis, other, twin, hint);
}

}  // namespace glia
