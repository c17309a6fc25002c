#include "evaluation/tables.hpp"

#include <glia/evaluation.hpp>
#include <glia/text.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace glia {
namespace evaluation {
namespace {

/// The keys that are shown, in their order, with their headings.
constexpr std::pair<const char*, const char*> figure_headings[] = {
    {"units", "units"},
    {"rmse", "RMSE"},
    {"mae", "MAE"},
    {"bias", "bias"},
    {"r2", "R²"},
    {"accuracy", "accuracy"},
    {"baseline", "baseline"},
    {"baseline_rmse", "baseline RMSE"},
    {"skill", "skill"},
    {"baseline_accuracy", "baseline accuracy"},
    {"spread", "spread"},
    {"crps", "CRPS"},
    {"coverage", "coverage"},
    {"below", "share below"},
    {"pinball", "pinball"},
    {"share", "share"},
    {"recall", "recall"},
    {"precision", "precision"},
    {"count", "values"}};

/// A column for each figure that some row has.
TextTable table_of(std::string title, const std::string& heading, const Names& names,
                   const std::vector<const Config*>& rows) {
  TextTable table{std::move(title), {{heading}}};
  for (const std::string& name : names) table.rows.push_back({name});
  for (const auto& column : figure_headings) {
    const auto has_it = [&](const Config* row) {
      return row->contains(column.first) && (*row)[column.first] != Config("");
    };
    if (std::ranges::none_of(rows, has_it)) continue;
    table.name_columns += column.first == std::string_view("units");
    table.rows[0].emplace_back(column.second);
    for (std::size_t i = 0; i < rows.size(); ++i)
      table.rows[i + 1].push_back(has_it(rows[i]) ? shown_figure((*rows[i])[column.first]) : "");
  }
  return table;
}

template <class Name>
TextTable table_of_list(std::string title, const std::string& heading, const Config& list,
                        const Name& name_of) {
  Names names;
  std::vector<const Config*> rows;
  for (const Config& row : list.items()) {
    names.push_back(name_of(row));
    if (names.back().empty()) names.pop_back();
    if (names.size() > rows.size()) rows.push_back(&row);
  }
  return table_of(std::move(title), heading, names, rows);
}

std::string percent_of(const Config& share) {
  return fmt::format("{:g}%", 100 * share.as<double>());
}

std::string shown_position(const Config& at) {
  return at.kind() == Config::Kind::real ? fmt::format("{:.7g}", at.as<double>())
                                         : shown_figure(at);
}

TextTable confusion_of(const Config& variable) {
  TextTable table{"confusion matrix", {{"true \\ predicted"}}, 1, /*is_matrix=*/true};
  for (std::size_t i = 0; const Config& row : variable["confusion"].items()) {
    const auto name = variable["classes"].items()[i++].get<std::string>("class");
    table.rows[0].push_back(name);
    table.rows.push_back({name});
    for (const double weight : row.as<std::vector<double>>()) {
      const bool is_count = weight == std::floor(weight) && weight < 1e15;
      table.rows.back().push_back(is_count ? fmt::format("{:.0f}", weight) : shown_figure(weight));
    }
  }
  return table;
}

/// Counts characters rather than bytes, so that accents do not shift a column.
std::size_t letters_in(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string lines_of(std::vector<Names> rows, std::size_t name_columns) {
  std::vector<std::size_t> widths(rows[0].size());
  for (Names& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], letters_in(row[i] = printable(row[i])));
  }
  std::string text;
  for (const Names& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - letters_in(row[i]), ' ');
      text += (i < name_columns ? row[i] + padding : padding + row[i]) + "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

}  // namespace

std::string shown_figure(const Config& value) {
  if (value.kind() == Config::Kind::null) return "-";
  if (value.kind() == Config::Kind::text) return value.as<std::string>();
  if (value.kind() == Config::Kind::integer) return std::to_string(value.as<std::int64_t>());
  const auto number = value.as<double>();
  const bool is_large = std::abs(number) >= 999.95 && std::abs(number) < 1e6;
  return is_large ? fmt::format("{:.0f}", number) : fmt::format("{:#.4g}", number);
}

std::vector<Names> facts_of(const Config& evaluation) {
  const Config& data = evaluation["data"];
  const bool has_steps = evaluation.contains("steps");
  std::string count = shown_figure(data["samples"]);
  if (data.get<std::int64_t>("dropped", 0) > 0)
    count += fmt::format(", without {} that lack an input", shown_figure(data["dropped"]));
  if (evaluation.get<std::int64_t>("steps", 0) > 1)
    count += fmt::format(", each of {} steps", shown_figure(evaluation["steps"]));
  std::vector<Names> facts{{"data", data.get<std::string>("description")},
                           {has_steps ? "forecasts" : "samples", count},
                           {"weight", evaluation.get<std::string>("weight")}};
  if (evaluation.contains("step")) facts.push_back({"step", evaluation.get<std::string>("step")});
  for (const Config& note : evaluation["notes"].items())
    facts.push_back({"note", note.as<std::string>()});
  return facts;
}

std::vector<TextTable> overviews_of(const Config& evaluation) {
  const Config& variables = evaluation["variables"];
  std::vector<TextTable> tables;
  for (const bool has_classes : {false, true}) {
    Names names;
    std::vector<const Config*> rows;
    for (const std::string& name : variables.keys()) {
      if (variables[name].contains("classes") != has_classes) continue;
      names.push_back(name);
      rows.push_back(&variables[name]);
    }
    if (!rows.empty()) tables.push_back(table_of("", "variable", names, rows));
  }
  return tables;
}

std::vector<TextTable> details_of(const Config& variable) {
  constexpr std::size_t widest_matrix = 30;
  std::vector<TextTable> tables;
  const auto add = [&](const char* key, const char* title, const char* heading, auto name_of) {
    if (const Config* list = variable.find(key))
      tables.push_back(table_of_list(title, heading, *list, name_of));
  };
  add("intervals", "intervals of the spread", "interval", [](const Config& row) {
    const auto level = row.get<double>("level");
    return level == 0.5 || level >= 0.8 ? percent_of(level) : "";
  });
  add("quantiles", "quantiles", "quantile",
      [](const Config& row) { return percent_of(row["level"]); });
  add("quantile_intervals", "intervals of the quantiles", "interval",
      [](const Config& row) { return percent_of(row["from"]) + " to " + percent_of(row["to"]); });
  add("classes", "classes", "class", [](const Config& row) { return shown_figure(row["class"]); });
  if (variable.contains("classes") && variable["classes"].items().size() <= widest_matrix)
    tables.push_back(confusion_of(variable));
  for (const std::string& name : variable["by"].keys()) {
    tables.push_back(table_of_list("by " + name, name, variable["by"][name],
                                   [](const Config& row) { return shown_position(row["at"]); }));
  }
  return tables;
}

}  // namespace evaluation

std::string format_evaluation(const Config& result) {
  using namespace evaluation;
  std::string text = lines_of(facts_of(result), 2);
  for (const TextTable& table : overviews_of(result))
    text += '\n' + lines_of(table.rows, table.name_columns);
  for (const std::string& name : result["variables"].keys()) {
    for (const TextTable& table : details_of(result["variables"][name])) {
      text += fmt::format("\n{}: {}\n{}", printable(name), printable(table.title),
                          lines_of(table.rows, table.name_columns));
    }
  }
  return text;
}

}  // namespace glia
