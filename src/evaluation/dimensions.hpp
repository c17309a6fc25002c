#pragma once

#include "evaluation/breakdown.hpp"
#include "job/samples.hpp"

namespace glia::evaluation {

/// Rows of a column in a shape that broadcasts over samples of `target`. Throws if there is none.
Tensor laid_over(const Field& target, const job::Column& column, const Tensor& rows);

/// Finds the dimensions along which a target's values can be told apart.
class DimensionFinder {
 public:
  explicit DimensionFinder(const job::Samples& samples) : samples_(samples) {}

  /// An axis of the target by its name or number, or else a coordinate or variable of the data.
  /// Empty unless that has a value for each of the target's.
  std::optional<Dimension> find(const std::string& name, const Field& target);
  /// Those that point east and north, or else the last two axes of a large enough sample.
  std::optional<ScoreMap> find_map(const Field& target);
  /// The axes of a sample that are of a size to plot, without those along which the map varies,
  /// or in which the files differ.
  std::vector<Dimension> find_profiles(const Field& target, const std::optional<ScoreMap>& map);

 private:
  /// A variable that may have axes within a sample, or the keys of the samples.
  struct Source {
    job::Column column;
    std::function<Tensor(Dataset::Indices)> read;
  };

  std::optional<Dimension> find_variable(const std::string& name, const Field& target);
  /// Null if the data have no such thing.
  const Source* source(const std::string& name);
  /// Whether the files differ in the coordinates of an axis within a sample, as tiles of a map do.
  bool varies_by_file(const Signature::Axis& axis);

  const job::Samples& samples_;
  std::map<std::string, Source> sources_;
  std::map<std::string, bool> varies_by_file_;
};

}  // namespace glia::evaluation
