#include "evaluation/scores.hpp"

#include <glia/ops/shaping.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace glia::evaluation {
namespace {

/// The share of a normal distribution that lies within so many deviations of its mean.
constexpr struct {
  double level, deviations;
} normal_intervals[] = {
    {0.1, 0.12566134685507413}, {0.2, 0.2533471031357998}, {0.3, 0.38532046640756773},
    {0.4, 0.5244005127080407},  {0.5, 0.6744897501960817}, {0.6, 0.8416212335729143},
    {0.7, 1.0364333894937898},  {0.8, 1.2815515655446004}, {0.9, 1.6448536269514722},
    {0.95, 1.959963984540054},  {0.99, 2.5758293035489004}};
constexpr std::size_t most_confused_classes = 256;

Config finite_or_null(double value) { return std::isfinite(value) ? Config(value) : Config(); }

/// The elements of a tensor that is broadcast to a shape, or none if it is undefined.
template <class T>
std::vector<T> spread_over(const Shape& shape, const Tensor& values) {
  if (!values.defined()) return {};
  return broadcast_to(values.to(dtype_of<T>()), shape).template to_vector<T>();
}

/// The continuous ranked probability score of a normal distribution.
double normal_crps(double error, double spread) {
  if (spread == 0) return std::abs(error);
  const double z = error / spread / std::numbers::sqrt2;
  return error * std::erf(z) +
         spread * std::numbers::inv_sqrtpi * (std::numbers::sqrt2 * std::exp(-z * z) - 1);
}

void add_to_row(Tally& tally, std::size_t row, const Sums& one, double target,
                std::int64_t position, std::int64_t positions) {
  if (row >= tally.rows.size()) tally.rows.resize(row + 1);
  if (tally.means == Tally::Means::own && row >= tally.own_means.size()) {
    const bool fits = static_cast<std::int64_t>(row + 1) * positions <= tally.room_for_means;
    tally.own_means.resize(fits ? row + 1 : 0, std::vector<RunningMean>(positions));
    if (!fits) tally.means = Tally::Means::none;
  }
  Sums& sums = tally.rows[row];
  const double deviation = sums.deviation;
  sums += one;
  if (tally.means != Tally::Means::own) return;
  sums.deviation = deviation + tally.own_means[row][position].add(target, one.weight);
}

}  // namespace

void Sums::operator+=(const Sums& more) {
  count += more.count;
  weight += more.weight;
  target += more.target;
  error += more.error;
  absolute_error += more.absolute_error;
  squared_error += more.squared_error;
  deviation += more.deviation;
  persistence_weight += more.persistence_weight;
  persistence_squares += more.persistence_squares;
  variance += more.variance;
  crps += more.crps;
  pinball += more.pinball;
  right += more.right;
}

Scores::Scores(Subject subject) : subject_(std::move(subject)) {
  const std::size_t classes = subject_.classes.size();
  covered_.resize(std::size(normal_intervals));
  below_ = between_ = pinball_ = std::vector<double>(subject_.levels.size());
  actual_ = predicted_ = found_ = std::vector<double>(classes);
  if (classes <= most_confused_classes) confusion_.resize(classes * classes);
}

void Scores::add(const Outcomes& outcomes, const std::vector<TallyRows>& tallies) {
  const Shape& shape = outcomes.target.shape();
  const auto reals = [&](const Tensor& values) { return spread_over<double>(shape, values); };
  const std::vector<double> targets = reals(outcomes.target), weights = reals(outcomes.weight),
                            predictions = reals(outcomes.prediction),
                            persistence = reals(outcomes.persistence),
                            spreads = reals(outcomes.spread);
  const auto is_unpredicted = spread_over<std::uint8_t>(shape, outcomes.is_unpredicted);
  std::vector<std::vector<double>> quantiles(outcomes.quantiles.size());
  std::ranges::transform(outcomes.quantiles, quantiles.begin(), reals);
  std::vector<std::vector<std::int64_t>> rows(tallies.size());
  for (std::size_t i = 0; i < rows.size(); ++i)
    rows[i] = spread_over<std::int64_t>(shape, tallies[i].rows);

  const std::int64_t positions = shape.range(1, shape.size()).numel();
  means_.resize(positions);
  std::vector<double> own_quantiles(quantiles.size());
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const double target = targets[i], prediction = predictions[i], error = prediction - target;
    const double weight = weights.empty() ? 1 : weights[i];
    const bool is_missing = std::isnan(target);
    const bool has_no_prediction = !is_missing && !is_unpredicted.empty() && is_unpredicted[i] != 0;
    missing_ += is_missing;
    unpredicted_ += has_no_prediction;
    if (is_missing || has_no_prediction || !(weight > 0)) continue;
    not_finite_ += !std::isfinite(prediction);

    const std::int64_t position = static_cast<std::int64_t>(i) % positions;
    Sums one{.count = 1, .weight = weight};
    if (!subject_.classes.empty()) {
      add_class(static_cast<std::size_t>(target), prediction, one);
    } else {
      one.target = weight * target;
      one.error = weight * error;
      one.absolute_error = std::abs(one.error);
      one.squared_error = one.error * error;
      one.deviation = means_[position].add(target, weight);
      draw_point(target, prediction);
    }
    if (!persistence.empty() && !std::isnan(persistence[i])) {
      one.persistence_weight = weight;
      one.persistence_squares = weight * (persistence[i] - target) * (persistence[i] - target);
    }
    if (!spreads.empty()) add_spread(error, spreads[i], one);
    for (std::size_t k = 0; k < quantiles.size(); ++k) own_quantiles[k] = quantiles[k][i];
    add_quantiles(target, own_quantiles, one);

    total_ += one;
    for (std::size_t k = 0; k < rows.size(); ++k) {
      if (rows[k][i] >= 0)
        add_to_row(*tallies[k].tally, rows[k][i], one, target, position, positions);
    }
  }
}

void Scores::add_class(std::size_t target, double prediction, Sums& one) {
  actual_.at(target) += one.weight;
  if (std::isnan(prediction)) return;
  const auto chosen = static_cast<std::size_t>(prediction);
  predicted_[chosen] += one.weight;
  if (chosen == target) found_[target] += one.right = one.weight;
  if (!confusion_.empty()) confusion_[target * actual_.size() + chosen] += one.weight;
}

void Scores::add_spread(double error, double spread, Sums& one) {
  one.variance = one.weight * spread * spread;
  one.crps = one.weight * normal_crps(error, spread);
  for (std::size_t k = 0; k < covered_.size(); ++k) {
    if (std::abs(error) <= normal_intervals[k].deviations * spread) covered_[k] += one.weight;
  }
  if (spread > 0 && std::isfinite(spread))
    by_spread_[static_cast<int>(std::floor(4 * std::log2(spread)))] += one;
}

void Scores::add_quantiles(double target, const std::vector<double>& quantiles, Sums& one) {
  for (std::size_t k = 0; k < quantiles.size(); ++k) {
    const double excess = target - quantiles[k], level = subject_.levels[k];
    const double loss = one.weight * excess * (excess < 0 ? level - 1 : level);
    pinball_[k] += loss;
    one.pinball += loss / static_cast<double>(quantiles.size());
    if (excess <= 0) below_[k] += one.weight;
    const double upper = quantiles[quantiles.size() - 1 - k];
    if (excess >= 0 && target <= upper) between_[k] += one.weight;
  }
}

/// Each value draws a lot by SplitMix64, and the lowest lots stay.
void Scores::draw_point(double target, double prediction) {
  constexpr std::size_t most_points = 3000;
  std::uint64_t lot = static_cast<std::uint64_t>(total_.count + 1) * 0x9e3779b97f4a7c15;
  lot = (lot ^ (lot >> 30)) * 0xbf58476d1ce4e5b9;
  lot = (lot ^ (lot >> 27)) * 0x94d049bb133111eb;
  if (lot > highest_lot_) return;
  points_.push_back({target, prediction, lot});
  if (points_.size() <= most_points) return;
  highest_lot_ -= highest_lot_ / 4;
  std::erase_if(points_, [&](const Point& point) { return point.lot > highest_lot_; });
}

Config Scores::figures(const Sums& sums, bool has_deviation) const {
  Config figures{{"count", static_cast<std::int64_t>(sums.count)}};
  const auto set = [&](const char* name, double value) {
    figures.set(name, finite_or_null(value));
  };
  if (!subject_.classes.empty()) {
    set("accuracy", sums.right / sums.weight);
    return figures;
  }
  const double mse = sums.squared_error / sums.weight;
  const double variance = has_deviation ? sums.deviation / sums.weight : NAN;
  const double baseline =
      subject_.has_persistence ? sums.persistence_squares / sums.persistence_weight : variance;
  set("mean", sums.target / sums.weight);
  set("rmse", std::sqrt(mse));
  set("mae", sums.absolute_error / sums.weight);
  set("bias", sums.error / sums.weight);
  set("r2", 1 - mse / variance);
  set("baseline_rmse", std::sqrt(baseline));
  if (subject_.has_persistence) set("skill", 1 - mse / baseline);
  if (subject_.has_spread) {
    set("spread", std::sqrt(sums.variance / sums.weight));
    set("crps", sums.crps / sums.weight);
  }
  if (!subject_.levels.empty()) set("pinball", sums.pinball / sums.weight);
  return figures;
}

Config Scores::summary() const {
  Config summary = figures(total_, /*has_deviation=*/true);
  summary.set("missing", missing_).set("unpredicted", unpredicted_).set("units", subject_.units);
  subject_.classes.empty() ? describe_calibration(summary) : describe_classes(summary);
  return summary;
}

void Scores::describe_calibration(Config& summary) const {
  const auto share = [&](double weight) { return finite_or_null(weight / total_.weight); };
  const std::vector<double>& levels = subject_.levels;
  summary.set("baseline", subject_.has_persistence ? "persistence" : "mean");
  Config intervals, quantiles, between;
  for (std::size_t k = 0; subject_.has_spread && k < covered_.size(); ++k)
    intervals.push_back({{"level", normal_intervals[k].level}, {"coverage", share(covered_[k])}});
  for (std::size_t k = 0; k < levels.size(); ++k) {
    quantiles.push_back(
        {{"level", levels[k]}, {"below", share(below_[k])}, {"pinball", share(pinball_[k])}});
    const double upper = levels[levels.size() - 1 - k];
    if (upper <= levels[k]) continue;
    between.push_back({{"from", levels[k]}, {"to", upper}, {"coverage", share(between_[k])}});
  }
  if (subject_.has_spread) summary.set("intervals", intervals);
  if (!levels.empty()) summary.set("quantiles", quantiles);
  if (levels.size() > 1) summary.set("quantile_intervals", between);
}

void Scores::describe_classes(Config& summary) const {
  Config classes, confusion;
  for (std::size_t k = 0; k < actual_.size(); ++k) {
    classes.push_back({{"class", subject_.classes[k]},
                       {"share", finite_or_null(actual_[k] / total_.weight)},
                       {"recall", finite_or_null(found_[k] / actual_[k])},
                       {"precision", finite_or_null(found_[k] / predicted_[k])}});
    if (confusion_.empty()) continue;
    const auto row = confusion_.begin() + static_cast<std::ptrdiff_t>(k * actual_.size());
    confusion.push_back(Config::list({row, row + std::ssize(actual_)}));
  }
  summary.set("baseline", "commonest class");
  summary.set("baseline_accuracy", finite_or_null(std::ranges::max(actual_) / total_.weight));
  summary.set("classes", classes).set("confusion", confusion);
}

}  // namespace glia::evaluation
