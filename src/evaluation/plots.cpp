#include "evaluation/plots.hpp"

#include "evaluation/picture.hpp"
#include "evaluation/tables.hpp"
#include "signature/units.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tuple>

namespace glia::evaluation {
namespace {

using job::Chart;
using Style = job::Series::Style;

std::string with_units(const std::string& name, const std::string& units) {
  return units.empty() || units == "1" ? name : fmt::format("{} ({})", name, units);
}

std::vector<double> column_of(const Config& rows, const char* key) {
  std::vector<double> values;
  for (const Config& row : rows.items())
    values.push_back(row[key].kind() == Config::Kind::null ? NAN : row.get<double>(key));
  return values;
}

Chart scatter_of(const Scores& scores) {
  const std::string& units = scores.subject().units;
  job::Series cloud{.style = Style::cloud};
  for (const Scores::Point& point : scores.points()) {
    cloud.x.push_back(point.target);
    cloud.y.push_back(point.prediction);
  }
  return {.title = fmt::format("Prediction against target, {} values", cloud.x.size()),
          .x = {with_units("target", units)},
          .y = {with_units("prediction", units)},
          .series = {cloud},
          .has_diagonal = true};
}

/// The positions of the rows along their axis. Dates and labels get ticks at some of the rows.
std::vector<double> place_rows(const Config& table, job::ChartAxis& axis) {
  constexpr std::size_t most_dates = 4, most_labels = 12;
  const std::vector<Config>& rows = table.items();
  const auto are = [&](Config::Kind kind) {
    return [kind](const Config& row) { return row["at"].kind() == kind; };
  };
  if (std::ranges::none_of(rows, are(Config::Kind::text))) {
    axis.is_whole = std::ranges::all_of(rows, are(Config::Kind::integer));
    return column_of(table, "at");
  }
  const std::size_t stride =
      (rows.size() - 1) / (rows[0].contains("coordinate") ? most_dates : most_labels) + 1;
  std::vector<double> positions;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    positions.push_back(rows[i].get<double>("coordinate", static_cast<double>(i)));
    if (i % stride == 0) axis.ticks.emplace_back(positions[i], shown_figure(rows[i]["at"]));
  }
  return positions;
}

/// Pressures, depths and a model's levels are counted from the top.
bool runs_downwards(const Signature::Axis& axis) {
  const std::string units = usual_spelling(axis.units);
  return units == "hPa" || units == "Pa" || axis.name.starts_with("depth") ||
         axis.name.starts_with("sigma") || (axis.name.starts_with("lev") && !units.ends_with('m'));
}

bool runs_upwards(const Signature::Axis& axis) {
  const auto starts = [&](const char* stem) { return axis.name.starts_with(stem); };
  return axis.name == "z" || starts("lev") || starts("height") || starts("alt");
}

void add_breakdown(const Scores& scores, const Breakdown& breakdown, std::vector<Chart>& charts) {
  const Config rows = breakdown.table(scores);
  if (rows.items().size() < 2) return;
  const Signature::Axis& axis = breakdown.axis();
  const Scores::Subject& subject = scores.subject();
  job::ChartAxis along{with_units(axis.name, is_time(axis) ? "" : axis.units)};
  const std::vector<double> positions = place_rows(rows, along);
  const std::vector<double> covered = covered_steps(positions, breakdown.is_in_sample());
  const auto with_gaps = [&](const std::vector<double>& values) {
    std::vector<double> points{values[0]};
    for (std::size_t i = 1; i < values.size(); ++i) {
      if (covered[i - 1] < 0.9 * (positions[i] - positions[i - 1])) points.push_back(NAN);
      points.push_back(values[i]);
    }
    return points;
  };
  along.is_reversed = runs_downwards(axis) || !axis.labels.empty();
  const bool stands_upright = along.is_reversed || runs_upwards(axis);
  const auto add = [&](const std::string& what, const std::string& units,
                       std::initializer_list<std::pair<std::string, const char*>> figures) {
    Chart chart{fmt::format("{} by {}", what, axis.name), along, {with_units(what, units)}};
    for (const auto& [label, key] : figures) {
      if (!rows.items()[0].contains(key)) continue;
      const std::vector<double> values = column_of(rows, key);
      if (std::ranges::all_of(values, [](double x) { return std::isnan(x); })) continue;
      const Style style = key == std::string_view("baseline_rmse") ? Style::dashed : Style::line;
      chart.series.push_back({label, with_gaps(positions), with_gaps(values), style});
      if (stands_upright) std::swap(chart.series.back().x, chart.series.back().y);
    }
    if (stands_upright) std::swap(chart.x, chart.y);
    if (!chart.series.empty()) charts.push_back(std::move(chart));
  };
  add("Accuracy", "", {{"", "accuracy"}});
  add("Error", subject.units,
      {{"RMSE", "rmse"},
       {subject.has_persistence ? "persistence RMSE" : "baseline RMSE", "baseline_rmse"},
       {"bias", "bias"},
       {"spread", "spread"}});
  add("R²", "", {{"", "r2"}});
}

void add_calibration(const Scores& scores, std::vector<Chart>& charts) {
  const auto add_shares = [&](const Config& rows, const char* key, Chart chart) {
    // The series without points gives the axes their range.
    chart.series = {{"", column_of(rows, "level"), column_of(rows, key)},
                    {"", {0, NAN}, {NAN, 1}, Style::cloud}};
    chart.has_diagonal = true;
    charts.push_back(std::move(chart));
  };
  const Config summary = scores.summary();
  if (const Config* rows = summary.find("quantiles"))
    add_shares(*rows, "below", {"Quantiles", {"level"}, {"share of targets below"}});
  if (!summary.contains("intervals")) return;
  add_shares(summary["intervals"], "coverage",
             {"Coverage of intervals", {"promised"}, {"share of targets inside"}});
  // A group of very few values would show only noise.
  const double fewest = std::min(summary.get<double>("count") / 20, 20.0);
  job::Series groups;
  for (const auto& [group, sums] : scores.by_spread()) {
    if (sums.count < fewest) continue;
    groups.x.push_back(std::sqrt(sums.variance / sums.weight));
    groups.y.push_back(std::sqrt(sums.squared_error / sums.weight));
  }
  const std::string& units = scores.subject().units;
  charts.push_back({.title = "Error against spread",
                    .x = {with_units("spread", units)},
                    .y = {with_units("RMSE", units)},
                    .series = {groups},
                    .has_diagonal = true});
}

/// A whole number for each cell of an even grid, and enough to show cells of different sizes.
std::size_t pixels_along(const ScoreMap::Side& side) {
  constexpr std::int64_t enough = 200;
  const std::vector<double>& edges = side.edges;
  double most = 1;
  for (std::size_t i = 1; i < edges.size(); ++i)
    most = std::max(most, (edges.back() - edges.front()) / (edges[i] - edges[i - 1]));
  const std::int64_t count = std::lround(std::min(most, 1024.0));
  return count * ((enough - 1) / count + 1);
}

Chart map_of(const ScoreMap& map, const std::string& title, const std::string& units,
             double (*figure)(const Sums&)) {
  const std::vector<double>&xs = map.across.edges, &ys = map.up.edges;
  const std::size_t width = pixels_along(map.across), height = pixels_along(map.up);
  std::vector<double> values;
  for (std::size_t row = 0; row < height; ++row) {
    for (std::size_t column = 0; column < width; ++column) {
      const Sums* sums = map.sums_at(std::lerp(xs.front(), xs.back(), (column + 0.5) / width),
                                     std::lerp(ys.back(), ys.front(), (row + 0.5) / height));
      values.push_back(sums != nullptr ? figure(*sums) : NAN);
    }
  }
  job::Picture picture = paint(values, width, /*are_signed=*/title == "Bias");
  std::tie(picture.left, picture.right, picture.bottom, picture.top, picture.units) =
      std::tuple(xs.front(), xs.back(), ys.front(), ys.back(), units);
  const Signature::Axis &x = map.across.dimension.axis, &y = map.up.dimension.axis;
  const double aspect = (picture.top - picture.bottom) / (picture.right - picture.left);
  return {.title = title,
          .x = {with_units(x.name, x.units)},
          .y = {with_units(y.name, y.units)},
          .picture = picture,
          .height = 100 + 280 * std::clamp(aspect, 0.5, 1.0)};
}

}  // namespace

std::vector<Chart> charts_of(const VariableScores& variable) {
  std::vector<Chart> charts;
  if (!variable.scores.points().empty()) charts.push_back(scatter_of(variable.scores));
  for (const std::vector<Breakdown>* list : {&variable.breakdowns, &variable.profiles}) {
    for (const Breakdown& breakdown : *list) add_breakdown(variable.scores, breakdown, charts);
  }
  add_calibration(variable.scores, charts);
  return charts;
}

std::vector<Chart> maps_of(const VariableScores& variable) {
  if (!variable.map) return {};
  const ScoreMap& map = *variable.map;
  const Scores::Subject& subject = variable.scores.subject();
  if (!subject.classes.empty())
    return {map_of(map, "Accuracy", "", [](const Sums& x) { return x.right / x.weight; })};
  const std::string& units = subject.units;
  return {map_of(map, "Mean target", units, [](const Sums& x) { return x.target / x.weight; }),
          map_of(map, "Bias", units, [](const Sums& x) { return x.error / x.weight; }),
          map_of(map, "RMSE", units,
                 [](const Sums& x) { return std::sqrt(x.squared_error / x.weight); })};
}

}  // namespace glia::evaluation
