#pragma once

#include "ir/body.hpp"

#include <string_view>

// What the solvers share. A state is [samples, ...].
namespace glia::numerics {

using ir::Tensors;

/// Throws unless it is float32 or float64, and has an axis of samples.
void check_state(std::string_view solver, const Tensor& x);
/// `result`, which the user's function gave for the state `x`, and which must have its type.
Tensor checked_result(std::string_view solver, const Tensor& result, const Tensor& x);

/// The user's function, whose last argument is the state, traced once. It must be pure.
ir::Closure traced_function(std::string_view solver, const TensorFunction& function,
                            const Tensors& arguments);
/// Throws unless the function's operations show that it keeps the samples apart. Values would not
/// show a coupling that is idle at the start.
void require_samples_apart(std::string_view solver, const ir::Closure& function,
                           const Tensors& arguments);

/// These keep all axes, with size 1 but for the samples'.
Tensor rms_of_each(const Tensor& x);
Tensor max_of_each(const Tensor& x);
Tensor all_of_each(const Tensor& holds);

double epsilon_of(DType dtype);

}  // namespace glia::numerics
