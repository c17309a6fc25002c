#pragma once

#include <glia/cell.hpp>
#include <glia/custom.hpp>

#include "ir/trace.hpp"

#include <memory>

namespace glia::ir {

Tensors detached(Tensors tensors);
std::vector<Device> devices_of(const Tensors& tensors);

/// The attributes of `custom`, whose inputs are a function's and then its finished outputs.
struct CustomGradient {
  /// Its `needs` and its results go on after the inputs, with one for each parameter.
  std::function<Tensors(const Backward&)> rule;
  std::size_t outputs;
  /// Those that the function has read itself.
  std::vector<std::shared_ptr<CellState>> parameters = {};
  /// As for a `Collective`.
  bool is_always_live = false;
  /// Of a function that would have had history of its own: whether each output leads to another.
  std::vector<bool> leads_on = {};
  /// For forward mode. If this or `rule` is empty, the other is transposed.
  std::function<Tensors(const Forward&)> tangent = {};

  friend bool operator==(const CustomGradient& /*a*/, const CustomGradient& /*b*/) { return false; }
};

/// `outputs`, with `rule` for their gradients by `inputs` in place of any history of their own.
Tensors attach_gradient(Tensors inputs, const Tensors& outputs,
                        std::function<Tensors(const Backward&)> rule,
                        std::vector<bool> leads_on = {});
/// The same with all of its attributes, but for the count of the outputs.
Tensors attach_gradient(Tensors inputs, const Tensors& outputs, CustomGradient gradient);

/// The attributes of `host_call`.
struct HostCall {
  TensorFunction function;
  std::vector<Device> input_devices;
  std::vector<TensorType> result_types;
  /// Of a pause: the cells whose new contents are its last inputs.
  std::vector<std::shared_ptr<CellState>> assigned = {};
  /// In a trace: the targets of the derivatives that are taken through its results.
  std::shared_ptr<Ancestors> targets = {};

  /// Without a function, the replay stops here until it is given the results.
  bool is_pause() const { return !function; }
  /// Calls the function, and checks its results. These keep any history that it gave them.
  Tensors operator()(const Tensors& inputs) const;
  /// Two calls are never the same: each may have effects.
  friend bool operator==(const HostCall& /*a*/, const HostCall& /*b*/) { return false; }
};

/// The attributes of `user_forward`, and of `user_backward`, whose inputs are those of the forward
/// and then the outputs' gradients. All operands are row-major and of one shape.
struct UserOperator {
  std::shared_ptr<const ElementwiseOperator> instance;
  std::vector<DType> result_dtypes;

  friend bool operator==(const UserOperator&, const UserOperator&) = default;
};

}  // namespace glia::ir
