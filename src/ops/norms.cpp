#include <glia/ops/elementwise.hpp>
#include <glia/ops/norms.hpp>
#include <glia/ops/reductions.hpp>

#include "core/layout.hpp"
#include "ops/checks.hpp"

namespace glia {
namespace {

Tensor normalize(std::string_view operation, bool centres, const Tensor& x, const Tensor& weight,
                 const Tensor& bias, double eps, std::int64_t axes) {
  ir::check_floating(operation, x);
  if (axes < 1 || axes > x.rank()) {
    fail("{}: cannot normalise the last {} axes of shape {}", operation, axes, x.shape());
  }
  if (eps < 0) fail("{}: eps must not be negative, but is {}", operation, eps);
  for (const Tensor* term : {&weight, &bias}) {
    if (!term->defined()) continue;
    ir::check_same_dtype(operation, x, *term);
    if (term->shape() != x.shape().range(x.rank() - axes, x.rank())) {
      fail("{}: a weight or bias of {} does not fit the last {} axes of {}", operation,
           term->shape(), axes, x.shape());
    }
  }
  const Axes over = identity_order(x.rank()).range(x.rank() - axes, x.rank());
  const Tensor centred = centres ? x - mean(x, over, true) : x;
  Tensor y = centred * rsqrt(mean(square(centred), over, true) + eps);
  if (weight.defined()) y *= weight;
  return bias.defined() ? y + bias : y;
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps,
                  std::int64_t axes) {
  return normalize("layer_norm", true, x, weight, bias, eps, axes);
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps,
                std::int64_t axes) {
  return normalize("rms_norm", false, x, weight, bias, eps, axes);
}

}  // namespace glia
