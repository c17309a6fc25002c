#pragma once

#include <glia/cell.hpp>
#include <glia/config.hpp>
#include <glia/optim/schedules.hpp>
#include <glia/tensor_map.hpp>

#include <functional>
#include <memory>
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

  /// Takes a gradient for each of `parameters()`. Frozen parameters stay as they are.
  void step(const std::vector<Tensor>& gradients) const;
  /// Evaluates the objective as often as the method needs, and returns the first loss.
  Tensor step(const Objective& objective) const;
  /// The same for a function that gives only the loss.
  Tensor minimize(const std::function<Tensor()>& loss) const;
  /// True for L-BFGS, which cannot step from gradients alone, nor inside a compiled function.
  bool needs_objective() const;

  std::int64_t step_count() const;
  /// The rate of the next step, after the schedule. Group 0 holds the parameters that are in none
  /// of the constructor's groups, which count from 1.
  double lr(std::size_t group = 0) const;
  /// Sets the base rate, before the schedule.
  void set_lr(double lr, std::size_t group = 0) const;
  void set_schedule(const Schedule& schedule) const;

  /// "step", "lr", "lr.1" for group 1, and each parameter's by its position: "0.exp_avg".
  TensorMap state() const;
  /// If any name is missing, extra or misshapen, it throws an `InputError` and changes nothing.
  void load_state(const TensorMap& state) const;
  /// The cell behind one entry of `state`.
  Buffer cell(std::string_view name) const;

  /// For data-parallel ranks. From now on each keeps and updates only its share of the parameters'
  /// state, and that share is what `state` gives and `load_state` takes.
  void shard(const dist::Communicator& ranks) const;

 protected:
  explicit Optimizer(std::shared_ptr<Method> method) : method_(std::move(method)) {}

 private:
  friend class Method;
  std::shared_ptr<Method> method_;
};

/// Some of an optimizer's parameters, with options of their own in place of the optimizer's.
template <class Options>
struct Group {
  std::vector<Parameter> parameters;
  Options options;
};

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

struct SGD : Optimizer {
  explicit SGD(const std::vector<Parameter>& parameters, const SGDOptions& options = {},
               const std::vector<Group<SGDOptions>>& groups = {});
};

struct Betas {
  double first = 0.9;
  double second = 0.999;
};

struct AdamOptions {
  double lr = 1e-3;
  Betas betas = {};
  double eps = 1e-8;
  /// Added to the gradient.
  double weight_decay = 0;
};

struct Adam : Optimizer {
  explicit Adam(const std::vector<Parameter>& parameters, const AdamOptions& options = {},
                const std::vector<Group<AdamOptions>>& groups = {});
};

struct AdamWOptions {
  double lr = 1e-3;
  Betas betas = {};
  double eps = 1e-8;
  /// Applied to the parameter, apart from the gradient.
  double weight_decay = 1e-2;
};

struct AdamW : Optimizer {
  explicit AdamW(const std::vector<Parameter>& parameters, const AdamWOptions& options = {},
                 const std::vector<Group<AdamWOptions>>& groups = {});
};

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
};

struct RMSprop : Optimizer {
  explicit RMSprop(const std::vector<Parameter>& parameters, const RMSpropOptions& options = {},
                   const std::vector<Group<RMSpropOptions>>& groups = {});
};

struct AdagradOptions {
  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
};

struct Adagrad : Optimizer {
  explicit Adagrad(const std::vector<Parameter>& parameters, const AdagradOptions& options = {},
                   const std::vector<Group<AdagradOptions>>& groups = {});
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

/// From a name such as "adam", or a table of "type" and options, "lr" among them.
Optimizer make_optimizer(const Config& config, const std::vector<Parameter>& parameters);

}  // namespace glia::optim

#pragma GCC visibility pop
