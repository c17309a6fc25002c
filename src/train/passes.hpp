#pragma once

#include <glia/optim/gradients.hpp>
#include <glia/train.hpp>

namespace glia {

/// A batch and the number of samples in it, which its tensors need not show.
struct SizedBatch {
  Batch batch;
  std::int64_t samples;
};

/// A mean of means that differ in weight.
struct WeightedMean {
  void add(double mean, double its_weight) {
    sum += mean * its_weight;
    weight += its_weight;
  }
  double value() const { return weight == 0 ? 0 : sum / weight; }

  double sum = 0;
  double weight = 0;
};

/// The compiled functions of a training run.
class Passes {
 public:
  Passes(const nn::Module& model, const optim::Optimizer& optimizer, const TrainOptions& options);
  Passes(const Passes&) = delete;
  Passes& operator=(const Passes&) = delete;

  /// One optimizer step on all the batches together. Returns their loss before it.
  WeightedMean step(const std::vector<SizedBatch>& batches);
  /// The work of all steps so far.
  double flops() const { return flops_; }

  /// Adds the batch's loss to `loss`, and returns its metrics.
  TensorMap evaluate(const SizedBatch& batch, WeightedMean& loss) const;

 private:
  /// A batch's mean loss, and its weight in a mean over several batches.
  using Score = std::pair<Tensor, Tensor>;

  Score score(const Batch& batch, std::int64_t samples, Tensor* prediction = nullptr) const;
  void update(std::vector<Tensor> gradients) const;
  /// Also updates the parameters, or else adds the gradients to the accumulator.
  Score learn(const Batch& batch, std::int64_t samples) const;
  std::pair<Score, TensorMap> test(const Batch& batch, std::int64_t samples) const;
  WeightedMean learn_all(const std::vector<SizedBatch>& batches);

  const nn::Module& model_;
  const optim::Optimizer& optimizer_;
  const TrainOptions& options_;
  std::optional<optim::GradientAccumulator> accumulator_;
  Compiled<Score(const Batch&, std::int64_t)> compiled_learn_;
  Compiled<std::pair<Score, TensorMap>(const Batch&, std::int64_t)> compiled_test_;
  std::function<void()> update_from_accumulator_;
  std::optional<double> flops_per_sample_;
  double flops_ = 0;
};

}  // namespace glia
