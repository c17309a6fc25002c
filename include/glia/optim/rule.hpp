#pragma once

#include <glia/config.hpp>
#include <glia/tensor.hpp>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace glia::optim {

/// What a rule gets to update one parameter. All of it has the parameter's dtype, or float32 in
/// place of bfloat16.
struct Step {
  Tensor value;
  Tensor gradient;
  /// One for each of the rule's slots. The rule replaces those that change.
  std::vector<Tensor> state;
  /// Of rank 0: the scheduled rate, and the number of this parameter's step, from 1.
  Tensor lr = {};
  Tensor t = {};
  /// In place of those two, if the rule has `factors`.
  std::vector<Tensor> factors = {};
};

/// The mathematics of a method that updates each parameter from its own gradient and state.
struct Rule {
  struct Slot {
    std::string name;
    double initial = 0;
    /// Unless set, it is the parameter's.
    std::optional<Shape> shape = {};
  };

  /// The state of each parameter.
  std::vector<Slot> slots = {};
  /// Gives the parameter's new value. A compiled step traces it.
  std::function<Tensor(Step& step)> update = {};
  /// A promise that each element's results depend on that element alone. A sharded optimizer then
  /// passes flat pieces of parameters, and otherwise whole ones.
  bool is_elementwise = false;
  /// In place of `slots`, for state that depends on the parameter's shape.
  std::function<std::vector<Slot>(const Shape& shape)> slots_for = {};
  /// Elementwise functions of `lr` and `t`, such as a bias correction. They are worked out in
  /// float64, and once for all parameters.
  std::function<std::vector<Tensor>(const Tensor& lr, const Tensor& t)> factors = {};
  /// Without it, `t` is undefined and the optimizer has no state "skipped".
  bool counts_steps = true;
};

struct OptimizerType {
  std::string name;
  /// A table of all options, "lr" among them.
  Config defaults;
  /// Gets all options of one group, and throws for impossible ones.
  std::function<Rule(const Config& options)> make;
};

/// Lets `make_optimizer`, and so job files and loading, make optimizers of a type of your own.
void register_optimizer(OptimizerType type);

}  // namespace glia::optim

#pragma GCC visibility pop
