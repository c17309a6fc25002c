#pragma once

#include "core/settings.hpp"
#include "train/batches.hpp"
#include "train/criterion.hpp"

#include <glia/autodiff.hpp>

#include <memory>

namespace glia {

/// A mean of means that differ in weight.
struct WeightedMean {
  void add(double mean, double its_weight) {
    sum += mean * its_weight;
    weight += its_weight;
  }
  double value() const { return weight == 0 ? sum : sum / weight; }

  double sum = 0;
  double weight = 0;
};

/// A loss over some batches, term by term. A plain loss is one term without a name.
struct Losses {
  /// Throws unless it has the same terms.
  void add(Losses more);
  double total() const;
  nn::Named<double> named_terms() const;
  /// Throws for a mean of nothing, which would pass for a perfect loss of 0.
  void require_weight(std::string_view part) const;

  nn::Named<WeightedMean> terms;
};

/// Totals over validation batches.
struct Scores {
  void add_metrics(const TensorMap& means, std::int64_t samples);

  Losses loss;
  /// Each mean times its number of samples, in float64.
  TensorMap metrics;
};

/// Over all ranks, of which those without samples have none.
TensorMap sum_metrics(const dist::Communicator& ranks, const TensorMap& own);

/// Whether any of the stages cannot train on one sample.
bool needs_several_samples(const Role& role);

/// The settings under which passes run. It puts the model in training mode, and later each of its
/// modules back. A model that is training already stays as it is, so that parts of it can be held
/// in evaluation mode.
class TrainingScope {
 public:
  TrainingScope(const nn::Module& model, std::optional<Precision> precision);
  ~TrainingScope();
  TrainingScope(const TrainingScope&) = delete;
  TrainingScope& operator=(const TrainingScope&) = delete;

 private:
  Setting<bool> evaluates_{&Settings::evaluates, false};
  GradMode history_{true};
  ContextScope context_;
  PrecisionScope precision_;
  /// Parents come before their children.
  std::vector<std::pair<nn::Module, bool>> modes_;
};

/// The compiled functions under `train` and `Trainer`. Their results are those of all ranks.
class Passes {
 public:
  /// Gives one batch after another, and then none.
  using Source = std::function<std::optional<SizedBatch>()>;

  Passes() = default;
  virtual ~Passes() = default;
  Passes(const Passes&) = delete;
  Passes& operator=(const Passes&) = delete;

  /// One optimizer step on all the batches together. Returns their loss before it.
  virtual Losses step(const std::vector<SizedBatch>& batches) = 0;
  /// This rank's work in all steps so far.
  virtual double flops() const = 0;
  virtual void end_epoch() {}
  virtual Scores evaluate(const Source& next) = 0;
};

/// Keeps references. All ranks throw if the optimizer does not suit the options or the ranks.
std::unique_ptr<Passes> make_passes(const Role& role, const Criterion& criterion,
                                    const optim::Optimizer& optimizer, const TrainOptions& options);
std::unique_ptr<Passes> make_stage_passes(const Role& role, const Criterion& criterion,
                                          const optim::Optimizer& optimizer,
                                          const TrainOptions& options);

}  // namespace glia
