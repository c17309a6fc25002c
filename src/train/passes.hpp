#pragma once

#include <glia/dist/pipeline.hpp>
#include <glia/train.hpp>

#include "train/batches.hpp"

#include <memory>

namespace glia {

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

/// Totals over validation batches.
struct Scores {
  void add_metrics(const TensorMap& means, std::int64_t samples);

  WeightedMean loss;
  /// Each mean times its number of samples, in float64.
  TensorMap metrics;
};

/// Over all ranks, of which those without samples have none.
TensorMap sum_metrics(const dist::Communicator& ranks, const TensorMap& own);

/// Whether any of the stages has it. It cannot train on one sample.
bool has_batch_norm(const nn::Module& model, const dist::Communicator& stages);

/// The compiled functions of a training run. Their results are those of all ranks together.
class Passes {
 public:
  Passes() = default;
  virtual ~Passes() = default;
  Passes(const Passes&) = delete;
  Passes& operator=(const Passes&) = delete;

  /// One optimizer step on all the batches together. Returns their loss before it.
  virtual WeightedMean step(const std::vector<SizedBatch>& batches) = 0;
  /// This rank's work in all steps so far.
  virtual double flops() const = 0;
  virtual void end_epoch() {}
  /// Takes all batches that are left.
  virtual Scores evaluate(Batches& batches) = 0;
};

/// Each of the `replicas` has the whole model. Both keep references to their arguments.
std::unique_ptr<Passes> make_passes(const nn::Module& model, const dist::Communicator& replicas,
                                    const optim::Optimizer& optimizer, const TrainOptions& options);
std::unique_ptr<Passes> make_passes(const dist::Pipeline& pipeline,
                                    const optim::Optimizer& optimizer, const TrainOptions& options);

/// Compares a prediction with a batch's targets, under its weights and mask if it has them.
nn::LossTerm loss_term(const nn::Loss& loss, const Tensor& prediction, const Batch& batch);

}  // namespace glia
