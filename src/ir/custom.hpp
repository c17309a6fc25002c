#pragma once

#include <glia/cell.hpp>
#include <glia/custom.hpp>

#include "ir/primitive.hpp"

#include <memory>

namespace glia::ir {

Tensors detached(Tensors tensors);
std::vector<Device> devices_of(const Tensors& tensors);

/// The attributes of `host_call`.
struct HostCall {
  TensorFunction function;
  std::vector<Device> input_devices;
  std::vector<TensorType> result_types;
  /// Of a pause: the cells whose new contents are its last inputs.
  std::vector<std::shared_ptr<CellState>> assigned = {};

  /// Without a function, the replay stops here until it is given the results.
  bool is_pause() const { return !function; }
  /// Calls the function, and checks its results.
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
