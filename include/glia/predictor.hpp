#pragma once

#include <glia/nn/module.hpp>

#include <memory>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

namespace detail {
struct TrainedModel;
}

/// A model file from `glia train`, with its normalisation: it takes and gives the user's own units.
/// A file from `save` has no normalisation and no names, and its model runs as it is.
class Predictor {
 public:
  /// The network runs on `device`. Results come back to where the samples are.
  explicit Predictor(const std::string& path, Device device = {});

  /// From [samples, inputs...] to the targets in float64, or to a classifier's probabilities.
  Tensor operator()(const Tensor& samples) const;
  /// A bool for each sample: whether all its inputs lie within the ranges of the training data.
  Tensor in_range(const Tensor& samples) const;

  /// The network alone, which works on normalised values.
  const nn::Module& model() const;
  /// The columns or variables, in the order in which the tensors hold them.
  std::vector<std::string> input_names() const;
  std::vector<std::string> target_names() const;
  /// Empty unless the model is a classifier.
  std::vector<std::string> classes() const;

 private:
  std::shared_ptr<const detail::TrainedModel> trained_;
};

}  // namespace glia

#pragma GCC visibility pop
