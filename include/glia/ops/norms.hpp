#pragma once

#include <glia/tensor.hpp>

#include <optional>

#pragma GCC visibility push(default)

namespace glia {

/// Normalises over the last `axes` axes. `weight` and `bias` have their shape, or are undefined.
Tensor layer_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5, std::int64_t axes = 1);

/// As `layer_norm`, but divides by the root mean square and subtracts no mean. Unless given, `eps`
/// is the machine epsilon of float64 or float32.
Tensor rms_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                std::optional<double> eps = {}, std::int64_t axes = 1);

}  // namespace glia

#pragma GCC visibility pop
