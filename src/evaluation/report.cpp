#include "evaluation/report.hpp"

#include "core/fail.hpp"
#include "evaluation/plots.hpp"
#include "evaluation/tables.hpp"
#include "io/text.hpp"

#include <glia/files.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>

namespace glia::evaluation {
namespace {

using job::escaped;

constexpr std::string_view page_start = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="glia eval">
)";
constexpr const char* page_style = R"(<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2933; background: #f3f5f7; margin: 0 }
main { max-width: 1360px; margin: auto; padding: 24px }
section { background: white; border: 1px solid #dde2e7; border-radius: 8px; padding: 18px 22px; margin: 18px 0 }
h1, h2 { margin: 0 0 10px; overflow-wrap: anywhere }
h1 { font-size: 26px } h2 { font-size: 20px }
h2 small, dt, p, caption, summary { color: #5b6773; font-weight: normal }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 2px 18px; margin: 0 }
dd { margin: 0; overflow-wrap: anywhere }
p { font-size: 13px; margin: 10px 0 0 }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 380px), 1fr)); gap: 6px 14px }
svg { width: 100%; height: auto }
.tables { display: flex; flex-wrap: wrap; gap: 12px 40px; align-items: start; overflow-x: auto; margin-top: 8px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap }
caption { text-align: left; padding: 0 12px }
th, td { padding: 4px 12px; text-align: right; border-bottom: 1px solid #e9ecef }
th { border-bottom: 2px solid #c5ccd3 }
.name { text-align: left }
details { flex-basis: 100% } summary { cursor: pointer }
</style>
)";
constexpr const char* page_legend =
    "<p>The bias is prediction minus target. R² and the baseline <i>mean</i> use the mean of the "
    "scored targets at each position in a sample, such as each level. Skill is 1 minus the ratio "
    "of the squared errors of the model and of persistence.</p>";

/// Shades each cell by its share of its row.
std::string shading_of(const Names& row, std::size_t column) {
  double total = 0;
  for (std::size_t i = 1; i < row.size(); ++i) total += io::number_or_nan(row[i], '.');
  const double share = io::number_or_nan(row[column], '.') / total;
  if (!(share > 0)) return "";
  return fmt::format(R"html( style="background:rgba(0,114,178,{:.2f})")html",
                     0.6 * std::sqrt(share));
}

std::string html_of(const TextTable& table, std::size_t most_rows) {
  constexpr std::size_t most_open_rows = 32;
  const bool is_folded = !table.title.empty() && table.rows.size() > most_open_rows;
  const std::string title = escaped(table.title);
  std::string html = is_folded ? "<details><summary>" + title + "</summary><table>"
                               : "<table><caption>" + title + "</caption>";
  for (std::size_t i = 0; i < std::min(table.rows.size(), most_rows + 1); ++i) {
    html += "\n<tr>";
    for (std::size_t k = 0; k < table.rows[i].size(); ++k) {
      std::string look = k < table.name_columns ? R"( class="name")" : "";
      if (table.is_matrix && i > 0 && k > 0) look = shading_of(table.rows[i], k);
      html +=
          fmt::format("<{0}{1}>{2}</{0}>", i == 0 ? "th" : "td", look, escaped(table.rows[i][k]));
    }
    html += "</tr>";
  }
  html += "</table>";
  if (table.rows.size() > most_rows + 1)
    html +=
        fmt::format("<p>The command prints {} more rows.</p>", table.rows.size() - most_rows - 1);
  return html + (is_folded ? "</details>\n" : "\n");
}

std::string html_of(const std::vector<TextTable>& tables, std::size_t most_rows) {
  std::string html = R"(<div class="tables">)";
  for (const TextTable& table : tables) html += html_of(table, most_rows);
  return html + "</div>\n";
}

std::string html_of(const std::vector<job::Chart>& charts) {
  std::string html = R"(<div class="charts">)";
  for (const job::Chart& chart : charts) html += job::to_svg(chart);
  return html + "</div>\n";
}

/// The losses in a run's "metrics.csv", and each further score.
std::vector<job::Chart> training_charts(const std::string& path) {
  const Table table = read_table(path, {.separator = ',', .header = true, .allow_missing = true});
  const auto series_of = [&](const std::string& column, const char* label) {
    return job::Series{label, table.numbers("epoch").to_vector<double>(),
                       table.numbers(column).to_vector<double>()};
  };
  const auto chart_of = [](const std::string& title, const char* what, job::Series series) {
    return job::Chart{.title = title,
                      .x = {.title = "epoch", .is_whole = true},
                      .y = {.title = what, .may_be_logarithmic = true},
                      .series = {std::move(series)}};
  };
  std::vector<job::Chart> charts{chart_of("Loss", "loss", series_of("train_loss", "training"))};
  const job::Series validation = series_of("val_loss", "validation");
  if (!validation.y.empty() && !std::isnan(validation.y[0])) charts[0].series.push_back(validation);
  for (const std::string& name : table.names()) {
    const bool is_error = name.starts_with("val_rmse");
    if (charts.size() < 6 && (is_error || name.starts_with("val_accuracy")))
      charts.push_back(chart_of(name, is_error ? "RMSE" : "accuracy", series_of(name, "")));
  }
  return charts;
}

}  // namespace

void require_free_for_report(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return;
  std::string start(page_start.size(), '\0');
  const std::streamsize size = std::ifstream(path).read(start.data(), std::ssize(start)).gcount();
  if (size > 0 && start != page_start)
    fail<InputError>("{} is not a report, and would be replaced; name another with --report", path);
}

std::string report_of(const Config& evaluation, const std::vector<VariableScores>& variables,
                      const std::string& run) {
  constexpr std::size_t most_variables = 5000, most_rows = 400;
  const std::string title = "Evaluation of " + escaped(evaluation.get("model", "a model"));
  std::string html = fmt::format("{}{}<title>{}</title></head><body><main>\n<h1>{}</h1>\n<dl>",
                                 page_start, page_style, title, title);
  for (const Names& fact : facts_of(evaluation))
    html += fmt::format("<dt>{}</dt><dd>{}</dd>\n", fact[0], escaped(fact[1]));
  html += "</dl><section><h2>Scores</h2>" + html_of(overviews_of(evaluation), most_variables);
  const auto has_numbers = [](const auto& each) { return each.scores.subject().classes.empty(); };
  if (std::ranges::any_of(variables, has_numbers)) html += page_legend;
  if (variables.size() > most_charted_variables)
    html += fmt::format("<p>The first {} variables have charts.</p>", most_charted_variables);
  html += "</section>\n";
  for (std::size_t i = 0; i < std::min(variables.size(), most_charted_variables); ++i) {
    const Scores::Subject& subject = variables[i].scores.subject();
    std::vector<job::Chart> charts = charts_of(variables[i]), maps = maps_of(variables[i]);
    // Several maps get a row of their own.
    if (maps.size() == 1) charts.push_back(std::exchange(maps, {})[0]);
    html +=
        fmt::format("<section><h2>{} <small>{}</small></h2>\n{}{}{}</section>\n",
                    escaped(subject.name), escaped(subject.units), html_of(charts), html_of(maps),
                    html_of(details_of(evaluation["variables"][subject.name]), most_rows));
  }
  std::error_code error;
  if (const std::string metrics = run + "/metrics.csv";
      !run.empty() && std::filesystem::exists(metrics, error))
    html += "<section><h2>Training</h2>" + html_of(training_charts(metrics)) + "</section>\n";
  return html + "</main></body></html>\n";
}

}  // namespace glia::evaluation
