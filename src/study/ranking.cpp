#include "study/ranking.hpp"

#include <glia/text.hpp>

#include "io/text.hpp"
#include "job/results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace glia::study {
namespace {

std::string state_name(const Trial& trial) {
  constexpr const char* names[] = {"finished", "pending", "failed"};
  return names[static_cast<int>(trial.state)];
}

std::string setting_text(const Config& value) {
  return value.kind() == Config::Kind::text ? value.as<std::string>() : to_string(value);
}

std::string aligned(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      text += fmt::format("{:{}}", row[i], widths[i] + 2);
    text.replace(text.find_last_not_of(' ') + 1, text.npos, "\n");
  }
  return text;
}

}  // namespace

std::vector<std::size_t> ranking_of(const std::vector<Trial>& trials, const Plan& plan) {
  std::vector<std::size_t> order(trials.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) {
    const double score = job::score_named(trials[i].scores, plan.rank_by);
    return std::pair(trials[i].state, std::isnan(score) ? HUGE_VAL
                                      : plan.maximizes  ? -score
                                                        : score);
  });
  return order;
}

std::string ranked_table(const std::vector<Trial>& trials, const Plan& plan) {
  std::vector<std::vector<std::string>> rows{{"rank", "trial", printable(plan.rank_by), "epoch"}};
  for (const SweptKey& key : plan.keys) rows[0].push_back(printable(key.name));
  for (const Trial& trial : trials) {
    std::vector<std::string> row{"-", trial.name, state_name(trial), "-"};
    if (trial.state == Trial::State::finished) {
      row = {std::to_string(rows.size()), trial.name,
             fmt::format("{:#.5g}", job::score_named(trial.scores, plan.rank_by)),
             std::to_string(trial.epoch)};
    }
    for (const Config& value : trial.settings.items())
      row.push_back(printable(setting_text(value)));
    rows.push_back(std::move(row));
  }
  return aligned(rows);
}

std::string csv_settings(const Plan& plan, const Config* settings) {
  std::string fields;
  for (const SweptKey& key : plan.keys) {
    const Config value = settings != nullptr ? (*settings)[key.name] : Config(key.name);
    const bool is_number =
        value.kind() == Config::Kind::real || value.kind() == Config::Kind::integer;
    fields += ',' + (is_number ? to_string(value) : io::csv_field(setting_text(value)));
  }
  return fields;
}

std::string ranked_csv(const std::vector<Trial>& trials, const Plan& plan) {
  std::vector<std::string> columns{plan.rank_by};
  for (const Trial& trial : trials) {
    for (const auto& [name, value] : trial.scores) {
      if (std::ranges::count(columns, name) == 0) columns.push_back(name);
    }
  }
  std::string text = "rank,trial,state" + csv_settings(plan) + ",epoch";
  for (const std::string& name : columns) text += ',' + io::csv_field(name);
  text += ",error\n";
  std::int64_t rank = 0;
  for (const Trial& trial : trials) {
    const auto if_finished = [&](std::int64_t number) {
      return trial.state == Trial::State::finished ? std::to_string(number) : "";
    };
    text += fmt::format("{},{},{}{},{}", if_finished(++rank), trial.name, state_name(trial),
                        csv_settings(plan, &trial.settings), if_finished(trial.epoch));
    for (const std::string& name : columns) {
      const double score = job::score_named(trial.scores, name);
      text += std::isnan(score) ? "," : fmt::format(",{}", score);
    }
    text += ',' + (trial.error.empty() ? "" : io::csv_field(trial.error)) + '\n';
  }
  return text;
}

}  // namespace glia::study
