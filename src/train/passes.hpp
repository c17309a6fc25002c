#pragma once

#include "core/settings.hpp"
#include "nn/modes.hpp"
#include "train/batches.hpp"
#include "train/criterion.hpp"
#include "train/finite.hpp"
#include "train/scores.hpp"

#include <glia/autodiff.hpp>

#include <memory>

namespace glia {

/// Whether any of the stages cannot train on one sample.
bool needs_several_samples(const Role& role);

/// The settings under which passes run. It puts the model in training mode as `Modes::train` does,
/// and later each of its modules back.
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
  nn::Modes modes_;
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

  /// One optimizer step on all the batches together. Returns their loss before it, or throws
  /// `NotFinite`.
  virtual Losses step(const std::vector<SizedBatch>& batches) = 0;
  /// This rank's work in all steps so far.
  virtual double flops() const = 0;
  virtual void end_epoch() {}
  virtual Scores evaluate(const Source& next) = 0;
  /// Runs a step that was not finite again, without its update, and says where that came from.
  virtual std::string explain(const std::vector<SizedBatch>& /*batches*/) { return {}; }
  /// Makes the next step and the next evaluation trace again, and throw if their plans are stale.
  virtual void doubt_plans() {}
};

/// `Passes::step`, which changes nothing if it throws. A step that is not finite becomes an error
/// on all ranks, which says `when` it was.
Losses take_step(Passes& passes, const Role& role, const optim::Optimizer& optimizer,
                 const TrainOptions& options, const std::vector<SizedBatch>& batches,
                 const std::function<std::string()>& when);

/// Keeps references. All ranks throw if the optimizer does not suit the options or the ranks.
std::unique_ptr<Passes> make_passes(const Role& role, const Criterion& criterion,
                                    const optim::Optimizer& optimizer, const TrainOptions& options);
std::unique_ptr<Passes> make_model_passes(const Role& role, const Criterion& criterion,
                                          const optim::Optimizer& optimizer,
                                          const TrainOptions& options);
std::unique_ptr<Passes> make_stage_passes(const Role& role, const Criterion& criterion,
                                          const optim::Optimizer& optimizer,
                                          const TrainOptions& options);

}  // namespace glia
