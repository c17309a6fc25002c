#pragma once

#include <glia/tensor.hpp>

#pragma GCC visibility push(default)

namespace glia {

Tensor relu(const Tensor& x);
/// Clamps to [0, 6].
Tensor relu6(const Tensor& x);
/// Clamps to [-1, 1].
Tensor relu1(const Tensor& x);
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
Tensor elu(const Tensor& x, double alpha = 1);
Tensor selu(const Tensor& x);
/// The exact form, with erf.
Tensor gelu(const Tensor& x);
/// The approximation that GPT-2 uses.
Tensor gelu_tanh(const Tensor& x);
Tensor silu(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor log_sigmoid(const Tensor& x);
/// `log(1 + exp(beta * x)) / beta`
Tensor softplus(const Tensor& x, double beta = 1);
Tensor softsign(const Tensor& x);

/// Of `beta * x`, where `beta` is an inverse temperature.
Tensor softmax(const Tensor& x, AxisIndex axis = -1, double beta = 1);
Tensor log_softmax(const Tensor& x, AxisIndex axis = -1, double beta = 1);

}  // namespace glia

#pragma GCC visibility pop
