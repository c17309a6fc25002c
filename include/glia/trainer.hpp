#pragma once

#include <glia/dist/communicator.hpp>
#include <glia/nn/losses.hpp>
#include <glia/nn/module.hpp>
#include <glia/optim/optimizers.hpp>
#include <glia/random.hpp>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>

#pragma GCC visibility push(default)

namespace glia {

/// A function from a batch of any form to its mean loss. It returns a `Tensor`, or a `TensorMap` of
/// named terms, which are minimised as a sum and reported apart.
class Objective {
 public:
  Objective() = default;
  Objective(std::nullptr_t) {}
  template <class Function>
  requires std::is_invocable_r_v<Tensor, Function&, const Batch&> Objective(Function function)
      : total_(std::move(function)) {}
  template <class Function>
  requires std::is_invocable_r_v<TensorMap, Function&, const Batch&> Objective(Function function)
      : terms_(std::move(function)) {}

  explicit operator bool() const { return total_ || terms_; }
  /// A plain loss is one term whose name is empty.
  TensorMap terms(const Batch& batch) const {
    return terms_ ? terms_(batch) : TensorMap{{"", total_(batch)}};
  }

 private:
  std::function<Tensor(const Batch&)> total_;
  std::function<TensorMap(const Batch&)> terms_;
};

/// Named means over a batch, such as the accuracy. Of several outputs it gets each in turn, and
/// its results are called "<output>.<name>".
using Metrics = std::function<TensorMap(const Tensor& prediction, const Tensor& target)>;

/// For an objective that builds on a signature's own losses, weights and penalties. It runs the
/// model once on a batch as `Trainer` takes it. `predictions` gets the real outputs by name, in
/// their own units and with their history.
TensorMap loss_terms(const nn::Module& model, const Batch& batch, TensorMap* predictions = nullptr);

/// The first six are those of `TrainOptions`.
struct TrainerOptions {
  std::optional<nn::Loss> loss = {};
  Objective objective = {};
  Metrics metrics = {};
  double clip_norm = 0;
  bool compile = true;
  std::optional<Precision> precision = {};
  /// Dropout draws from this, so that steps leave the program's default generator alone. Unless
  /// set, it goes on from a file's, or is seeded from the default generator.
  std::optional<Generator> generator = {};
};

/// Means over the samples of all ranks.
struct StepResult {
  double loss = 0;
  /// The objective's named terms, or the loss of each of several outputs. They add up to `loss`.
  nn::Named<double> terms = {};
  /// Only `evaluate` gives them, in float64.
  TensorMap metrics = {};
};

/// Trains a model on batches that a program hands in, one at a time. A call that throws leaves the
/// model and the optimizer as they were. One thread may use it at a time.
///
///     Trainer trainer(model, optim::Adam(model.parameters()));
///     double loss = trainer.step({{"speed", speed}, {"drag", drag}}).loss;
///
/// A batch has each field of the signature by name, in its own units; a target that is called as an
/// input is "target.<name>". Or it has each port whole, as "inputs", "inputs_1", "targets",
/// "targets_1" and so on, which is the form for a model without a signature. It may also hold
/// "sample_weight", and "mask", "mask_1" and so on for the targets.
class Trainer {
 public:
  /// Makes this rank's batch. If it throws an `InputError` on one rank, all throw that and go on.
  using BatchSource = std::function<Batch()>;

  Trainer(const nn::Module& model, const optim::Optimizer& optimizer, TrainerOptions options = {});
  /// Goes on with the optimizer, the settings and the frozen parameters that the signature
  /// records, or else with Adam's defaults. Nothing is made for training before it is needed.
  explicit Trainer(const nn::Module& model, TrainerOptions options = {});
  /// The same for any file that `load_model` takes. A stored optimizer goes on from its state. A
  /// model without a signature gets one of what it says of itself.
  explicit Trainer(const std::string& path, TrainerOptions options = {});
  static Trainer from_bytes(std::span<const std::byte> file, TrainerOptions options = {});

  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  /// It is in training mode only during a step, unless it came that way.
  const nn::Module& model() const;
  const optim::Optimizer& optimizer();
  /// The model, and all with which `Trainer(path)` goes on as this one would.
  void save(const std::string& path) const;

  /// One optimizer step. Returns the loss before it, and throws if that or a gradient is not
  /// finite. The first step fits a signature that is not fitted yet, and each widens its ranges.
  StepResult step(const Batch& batch);
  StepResult step(const BatchSource& source);
  /// The loss and the metrics in evaluation mode. It changes nothing.
  StepResult evaluate(const Batch& batch);

  /// Measures the shifts and scales on better samples than the first step would have. It throws
  /// once weights have been trained or set under other ones, as their predictions would change.
  void fit_signature(const Batch& batch);
  void fit_signature(const BatchSource& source);
  /// As `Module::set_flat_parameters`. New weights keep the present normalisation, or the lack of
  /// one: no later step measures shifts and scales. Setting the present weights changes nothing.
  void set_parameters(const Tensor& flat);

  /// Gives all ranks the root's weights, signature and optimizer state. From then on all make each
  /// call that takes a batch, each with any number of samples of its own.
  void distribute(const dist::Communicator& ranks);

 private:
  class State;
  explicit Trainer(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace glia

#pragma GCC visibility pop
