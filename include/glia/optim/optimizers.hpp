#pragma once

#include <glia/cell.hpp>
#include <glia/config.hpp>
#include <glia/optim/schedules.hpp>
#include <glia/tensor_map.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace glia::dist {
class Communicator;
}

namespace glia::optim {

class Method;

/// Gives the loss and its gradients at the parameters' present values. It may be compiled.
using Objective = std::function<std::pair<Tensor, std::vector<Tensor>>()>;

/// Updates parameters from their gradients. Copies share all state, and an `Optimizer` can hold any
/// of the classes below. All state is in cells, so a compiled step sees each change to it.
class Optimizer {
 public:
  /// "adam", "sgd" and so on.
  std::string type() const;
  /// The type and the constructor's options: all that `make_optimizer` needs.
  const Config& config() const;
  const std::vector<Parameter>& parameters() const;

  /// Takes a gradient for each of `parameters()`. A parameter that is frozen, or that `grad` found
  /// unused, stays as it is, and so does its state.
  void step(const std::vector<Tensor>& gradients) const;
  /// Evaluates the objective as often as the method needs, and returns the first loss.
  Tensor step(const Objective& objective) const;
  /// The same for a function that gives only the loss.
  Tensor minimize(const std::function<Tensor()>& loss) const;
  /// True for L-BFGS and Broyden, which cannot step from gradients alone, nor be compiled.
  bool needs_objective() const;

  std::int64_t step_count() const;
  /// The rate of the next step, after the schedule. Group 0 holds the parameters that are in none
  /// of the constructor's groups, which count from 1.
  double lr(std::size_t group = 0) const;
  /// Sets the base rate, before the schedule, of group 0 and of the groups that inherit it.
  void set_lr(double lr) const;
  /// The same for one group alone.
  void set_lr(double lr, std::size_t group) const;
  /// Multiplies the base rate of every group.
  void scale_lr(double factor) const;
  std::optional<Schedule> schedule() const;
  /// Its time is `step_count()`. If a new cosine has ended by then, `step` throws.
  void set_schedule(const std::optional<Schedule>& schedule) const;

  /// "step", "lr", "lr.1" for group 1, "skipped" for the steps that each parameter sat out, and
  /// each parameter's own by its position: "0.exp_avg".
  TensorMap state() const;
  /// If any name is missing, extra or misshapen, it throws an `InputError` and changes nothing.
  void load_state(const TensorMap& state) const;
  /// The cell behind one entry of `state`.
  Buffer cell(std::string_view name) const;

  /// For data-parallel ranks. From now on each keeps and updates only its share of the parameters'
  /// state, and that share is what `state` gives and `load_state` takes.
  void shard(const dist::Communicator& ranks) const;

 protected:
  explicit Optimizer(std::shared_ptr<Method> method);

 private:
  friend class Method;
  std::shared_ptr<Method> method_;
  /// A handle of its own, so that compiled steps follow when another optimizer is assigned to this.
  Buffer steps_;
};

/// A number or a switch that knows whether it was given, or still has its default.
template <class T>
class Option {
 public:
  constexpr Option(T value) : value_(value) {}
  static constexpr Option by_default(T value) {
    Option option(value);
    option.is_given_ = false;
    return option;
  }

  constexpr bool is_given() const { return is_given_; }
  constexpr operator T() const { return value_; }
  constexpr Option& operator+=(T term) { return *this = value_ + term; }
  constexpr Option& operator-=(T term) { return *this = value_ - term; }
  constexpr Option& operator*=(T factor) { return *this = value_ * factor; }
  constexpr Option& operator/=(T divisor) { return *this = value_ / divisor; }

 private:
  T value_;
  bool is_given_ = true;
};
using Number = Option<double>;
using Switch = Option<bool>;

/// Some of an optimizer's parameters, with options of their own. They inherit those left out.
template <class Options>
struct Group {
  std::vector<Parameter> parameters;
  Options options;
};

struct SGDOptions {
  Number lr = Number::by_default(1e-3);
  Number momentum = Number::by_default(0);
  Number dampening = Number::by_default(0);
  Number weight_decay = Number::by_default(0);
  Switch nesterov = Switch::by_default(false);
};

struct SGD : Optimizer {
  explicit SGD(const std::vector<Parameter>& parameters, const SGDOptions& options = {},
               const std::vector<Group<SGDOptions>>& groups = {});
};

struct Betas {
  Number first = Number::by_default(0.9);
  Number second = Number::by_default(0.999);
};

struct AdamOptions {
  Number lr = Number::by_default(1e-3);
  Betas betas = {};
  Number eps = Number::by_default(1e-8);
  /// Added to the gradient.
  Number weight_decay = Number::by_default(0);
};

struct Adam : Optimizer {
  explicit Adam(const std::vector<Parameter>& parameters, const AdamOptions& options = {},
                const std::vector<Group<AdamOptions>>& groups = {});
};

struct AdamWOptions {
  Number lr = Number::by_default(1e-3);
  Betas betas = {};
  Number eps = Number::by_default(1e-8);
  /// Applied to the parameter, apart from the gradient.
  Number weight_decay = Number::by_default(1e-2);
};

struct AdamW : Optimizer {
  explicit AdamW(const std::vector<Parameter>& parameters, const AdamWOptions& options = {},
                 const std::vector<Group<AdamWOptions>>& groups = {});
};

struct RMSpropOptions {
  Number lr = Number::by_default(1e-2);
  Number alpha = Number::by_default(0.99);
  Number eps = Number::by_default(1e-8);
  Number weight_decay = Number::by_default(0);
  Number momentum = Number::by_default(0);
  Switch centered = Switch::by_default(false);
};

struct RMSprop : Optimizer {
  explicit RMSprop(const std::vector<Parameter>& parameters, const RMSpropOptions& options = {},
                   const std::vector<Group<RMSpropOptions>>& groups = {});
};

struct AdagradOptions {
  Number lr = Number::by_default(1e-2);
  Number lr_decay = Number::by_default(0);
  Number weight_decay = Number::by_default(0);
  Number initial_accumulator_value = Number::by_default(0);
  Number eps = Number::by_default(1e-10);
};

struct Adagrad : Optimizer {
  explicit Adagrad(const std::vector<Parameter>& parameters, const AdagradOptions& options = {},
                   const std::vector<Group<AdagradOptions>>& groups = {});
};

/// How Muon scales the rate for a matrix of so many rows and columns.
enum class AdjustLr : std::uint8_t {
  /// By `sqrt(max(1, rows / columns))`.
  original,
  /// By `0.2 * sqrt(max(rows, columns))`, so that AdamW's rate suits.
  match_rms_adamw,
  /// By `sqrt(rows / columns)`.
  spectral_unclamped
};

/// Each Newton-Schulz step maps a singular value s to `a s + b s^3 + c s^5`.
struct NewtonSchulzCoefficients {
  Number a = Number::by_default(3.4445);
  Number b = Number::by_default(-4.7750);
  Number c = Number::by_default(2.0315);
};

struct MuonOptions {
  Number lr = Number::by_default(1e-3);
  Number weight_decay = Number::by_default(0.1);
  Number momentum = Number::by_default(0.95);
  Switch nesterov = Switch::by_default(true);
  NewtonSchulzCoefficients ns_coefficients = {};
  Number eps = Number::by_default(1e-7);
  Option<std::int64_t> ns_steps = Option<std::int64_t>::by_default(5);
  Option<AdjustLr> adjust_lr_fn = Option<AdjustLr>::by_default(AdjustLr::original);
  /// Switch it off for a group, such as the embeddings, that is to get AdamW.
  Switch orthogonalize = Switch::by_default(true);
  /// These two are AdamW's, which shares `lr` and `weight_decay`.
  Betas betas = {};
  Number adamw_eps = Number::by_default(1e-8);
};

/// Orthogonalises the momentum of each parameter, as a matrix of its first axis by the rest. A
/// parameter with fewer than two axes gets AdamW.
struct Muon : Optimizer {
  explicit Muon(const std::vector<Parameter>& parameters, const MuonOptions& options = {},
                const std::vector<Group<MuonOptions>>& groups = {});
};

struct LBFGSOptions {
  double lr = 1;
  /// Iterations and evaluations in one `step`; 0 evaluations means 1.25 per iteration.
  std::int64_t max_iter = 20;
  std::int64_t max_eval = 0;
  double tolerance_grad = 1e-7;
  double tolerance_change = 1e-9;
  std::int64_t history_size = 100;
  /// Without the line search, each iteration moves by `lr`.
  bool strong_wolfe = true;
};

struct LBFGS : Optimizer {
  explicit LBFGS(const std::vector<Parameter>& parameters, const LBFGSOptions& options = {});
};

struct BroydenOptions {
  /// The length that each line search tries first.
  double lr = 1;
  /// Iterations and evaluations in one `step`; 0 evaluations is no limit.
  std::int64_t max_iter = 20;
  std::int64_t max_eval = 0;
  /// With these at 0, a step ends early only if the line search finds no lower loss.
  double tolerance_grad = 0;
  double tolerance_change = 0;
};

/// The self-scaled Broyden method. It keeps a dense inverse Hessian, so it is for small models.
struct Broyden : Optimizer {
  explicit Broyden(const std::vector<Parameter>& parameters, const BroydenOptions& options = {});
};

/// From a name such as "adam", or a table of "type" and options, "lr" among them. A group's options
/// are a table without "type".
Optimizer make_optimizer(const Config& config, const std::vector<Parameter>& parameters,
                         const std::vector<Group<Config>>& groups = {});

}  // namespace glia::optim

#pragma GCC visibility pop
