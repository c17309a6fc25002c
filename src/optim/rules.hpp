#pragma once

#include <glia/optim/optimizers.hpp>

#include <functional>
#include <vector>

namespace glia::optim {

using Tensors = std::vector<Tensor>;

/// The mathematics of a method that updates each parameter from its own gradient and state, with
/// one group's options.
struct Rule {
  struct Slot {
    std::string_view name;
    double initial = 0;
  };

  Config config;
  /// The state of each parameter.
  std::vector<Slot> slots = {};
  /// Whether `factors` uses `t`.
  bool counts_steps = false;
  /// The numbers that `update` needs, from the rate and from the number of a parameter's step,
  /// which starts at 1. All are float64, and have one shape.
  std::function<Tensors(const Tensor& lr, const Tensor& t)> factors =
      [](const Tensor& lr, const Tensor& /*t*/) { return Tensors{lr}; };
  /// Gives a parameter's new value, and replaces its state.
  std::function<Tensor(const Tensor& value, const Tensor& gradient, const Tensors& factors,
                       Tensors& state)>
      update = {};
};

/// These throw for impossible options.
Rule rule_for(const SGDOptions& o);
Rule rule_for(const AdamOptions& o);
Rule rule_for(const AdamWOptions& o);
Rule rule_for(const RMSpropOptions& o);
Rule rule_for(const AdagradOptions& o);

}  // namespace glia::optim
