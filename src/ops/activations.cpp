#include <glia/autodiff.hpp>
#include <glia/ops/activations.hpp>
#include <glia/ops/reductions.hpp>

#include "ir/checks.hpp"
#include "ops/dtypes.hpp"
#include "ops/elementwise.hpp"

#include <numbers>

namespace glia {

using ir::elementwise;
using ir::Op;
using ir::widened;

namespace {

/// Unlike `clamp`, this has no slope at its bounds, as PyTorch's `hardtanh`.
Tensor saturate(const Tensor& x, double low, double high) {
  return where(x <= low, low, where(x >= high, high, x));
}

/// `beta * x` less its maximum, which leaves a softmax as it is and keeps `exp` in range.
Tensor shifted(std::string_view operation, const Tensor& x, std::int64_t axis, double beta) {
  ir::check_floating(operation, x);
  ir::check_axis(operation, axis, x.shape());
  if (x.numel() == 0) return x;
  // Scaling first could overflow, and would round away the differences between large values.
  const Tensor gaps = x - (beta < 0 ? min(detach(x), axis, true) : max(detach(x), axis, true));
  return beta == 1 ? gaps : gaps * beta;
}

}  // namespace

Tensor relu(const Tensor& x) { return elementwise(Op::relu, {x}); }
Tensor relu6(const Tensor& x) { return saturate(x, 0, 6); }
Tensor relu1(const Tensor& x) { return saturate(x, -1, 1); }

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  return where(x > 0, x, x * negative_slope);
}

Tensor elu(const Tensor& x, double alpha) {
  // The unused branch must stay finite, or its zero gradient becomes NaN.
  const Tensor positive = x > 0;
  return where(positive, x, (alpha * expm1(widened(where(positive, 0, x)))).to(x.dtype()));
}

Tensor selu(const Tensor& x) {
  return (1.0507009873554805 * elu(widened(x), 1.6732632423543772)).to(x.dtype());
}
Tensor gelu(const Tensor& x) { return elementwise(Op::gelu, {x}); }

Tensor gelu_tanh(const Tensor& x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), which is flat long before the cube could overflow.
  constexpr double scale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Tensor wide = widened(x);
  const Tensor bounded = clamp(wide, -100, 100);
  return (wide * sigmoid(bounded * (scale + scale * 0.044715 * square(bounded)))).to(x.dtype());
}

Tensor silu(const Tensor& x) { return elementwise(Op::silu, {x}); }
Tensor sigmoid(const Tensor& x) { return elementwise(Op::sigmoid, {x}); }
Tensor log_sigmoid(const Tensor& x) { return -softplus(-x); }

Tensor softplus(const Tensor& x, double beta) {
  if (beta == 0) fail("softplus: beta must not be 0");
  // Both branches are the whole function, so every derivative is right at 0 too.
  const Tensor wide = widened(x);
  const Tensor scaled = beta == 1 ? wide : wide * beta;
  const Tensor positive = scaled > 0;
  const Tensor bend = log1p(exp(where(positive, -scaled, scaled)));
  return (where(positive, wide, 0) + (beta == 1 ? bend : bend / beta)).to(x.dtype());
}

Tensor softsign(const Tensor& x) {
  const Tensor wide = widened(x);
  return (wide / (1 + abs(wide))).to(x.dtype());
}

Tensor softmax(const Tensor& x, AxisIndex axis, double beta) {
  const Tensor weights = exp(shifted("softmax", widened(x), axis, beta));
  return (weights / sum(weights, axis, true)).to(x.dtype());
}

Tensor log_softmax(const Tensor& x, AxisIndex axis, double beta) {
  const Tensor logits = shifted("log_softmax", widened(x), axis, beta);
  return (logits - log(sum(exp(logits), axis, true))).to(x.dtype());
}

}  // namespace glia
