#pragma once

#include <glia/random.hpp>
#include <glia/tensor_map.hpp>

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace glia {

/// A number of samples, and a function that gathers some of them into a batch.
class Dataset {
 public:
  using Indices = std::span<const std::int64_t>;
  using Loader = std::function<Batch(Indices indices)>;

  /// No samples.
  Dataset() = default;
  Dataset(std::int64_t size, Loader loader);
  /// Tensors with the samples along their first axis.
  explicit Dataset(const TensorMap& variables);
  /// The variables "inputs" and "targets", which `train` uses unless it is given an objective.
  Dataset(const Tensor& inputs, const Tensor& targets);

  std::int64_t size() const { return size_; }
  Batch batch(Indices indices) const;
  /// These samples in this order, without a copy of them.
  Dataset subset(std::vector<std::int64_t> indices) const;

 private:
  std::int64_t size_ = 0;
  Loader loader_;
};

struct DataSplit {
  Dataset training;
  Dataset validation;
};

/// Holds out a fraction of the samples, rounded down, but at least one.
DataSplit random_split(const Dataset& data, double fraction,
                       const Generator& generator = default_generator());
/// Holds out the last samples instead, as a time series needs.
DataSplit tail_split(const Dataset& data, double fraction);

}  // namespace glia
