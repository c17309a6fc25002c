#pragma once

#include <glia/config.hpp>
#include <glia/tensor.hpp>

#include <map>
#include <string>
#include <vector>

// What predictions add up to, wherever they come from. "docs/evaluation.md" defines each figure.
namespace glia::evaluation {

/// Some samples of one variable. Each tensor broadcasts over `target`, which is NaN where it is
/// missing. A class is given by its number.
struct Outcomes {
  Tensor target, prediction;
  /// Each of these may be undefined.
  Tensor weight = {}, persistence = {}, spread = {};
  /// True where the model is known to give no prediction.
  Tensor is_unpredicted = {};
  std::vector<Tensor> quantiles = {};
};

/// Over the values that count. All that follow `weight` are weighted.
struct Sums {
  void operator+=(const Sums& more);

  double count = 0, weight = 0;
  double target = 0, error = 0, absolute_error = 0, squared_error = 0;
  /// The squares about the mean of each position in a sample.
  double deviation = 0;
  double persistence_weight = 0, persistence_squares = 0;
  double variance = 0, crps = 0, pinball = 0;
  double right = 0;
};

/// West's update, which keeps its digits however far the values lie from 0.
struct RunningMean {
  /// Gives what the value adds to the weighted squares about the mean.
  double add(double value, double own_weight) {
    const double distance = value - mean;
    mean += distance * (own_weight / (weight += own_weight));
    return own_weight * distance * (value - mean);
  }

  double weight = 0, mean = 0;
};

/// Sums for each row of a table, or each cell of a map.
struct Tally {
  /// Where the rows get the means for their `deviation`. They can share those of all values if the
  /// position in a sample decides the row.
  enum class Means : std::uint8_t { none, shared, own };

  Means means = Means::none;
  /// Own means are given up once there would be more than this.
  std::int64_t room_for_means = 0;
  std::vector<Sums> rows = {};
  std::vector<std::vector<RunningMean>> own_means = {};
};

/// For each value, its row of a tally or -1, in int64.
struct TallyRows {
  Tally* tally;
  Tensor rows;
};

class Scores {
 public:
  /// What is scored.
  struct Subject {
    std::string name, units = {};
    std::vector<std::string> classes = {};
    bool has_persistence = false, has_spread = false;
    /// Of its quantiles, in rising order.
    std::vector<double> levels = {};
  };
  struct Point {
    double target, prediction;
    std::uint64_t lot;
  };

  explicit Scores(Subject subject);

  void add(const Outcomes& outcomes, const std::vector<TallyRows>& tallies);

  const Subject& subject() const { return subject_; }
  /// Those that a row has. One that is not defined or not finite is null.
  Config figures(const Sums& sums, bool has_deviation) const;
  /// The figures of all values, with their calibration or their classes.
  Config summary() const;
  /// How many predictions that count are NaN or infinite.
  std::int64_t not_finite() const { return not_finite_; }
  /// A few thousand values, each as likely to be among them as any other.
  const std::vector<Point>& points() const { return points_; }
  /// The values in groups of about the same spread, from the least.
  const std::map<int, Sums>& by_spread() const { return by_spread_; }

 private:
  void add_class(std::size_t target, double prediction, Sums& one);
  void add_spread(double error, double spread, Sums& one);
  void add_quantiles(double target, const std::vector<double>& quantiles, Sums& one);
  void draw_point(double target, double prediction);
  void describe_classes(Config& summary) const;
  void describe_calibration(Config& summary) const;

  Subject subject_;
  Sums total_;
  std::int64_t missing_ = 0, unpredicted_ = 0, not_finite_ = 0;
  std::vector<RunningMean> means_;
  std::vector<Point> points_;
  std::uint64_t highest_lot_ = UINT64_MAX;
  std::map<int, Sums> by_spread_;
  /// Weights: within each interval of the spread; up to each quantile, and from it to the one that
  /// is as far from the other end.
  std::vector<double> covered_, below_, between_, pinball_;
  /// Weights for each class, and for each pair of a true and a predicted one.
  std::vector<double> actual_, predicted_, found_, confusion_;
};

}  // namespace glia::evaluation
