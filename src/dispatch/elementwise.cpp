#include <glia/ops/activations.hpp>
#include <glia/ops/elementwise.hpp>

#include "dispatch/rows.hpp"

namespace glia::dispatch {

Operations elementwise_operations() {
  using Binary = Tensor (*)(const Operand&, const Operand&);
  const auto binary = [](std::string_view name, Binary function) { return row(name, function); };
  return {
      // clang-format off
      binary("add", operator+), binary("subtract", operator-), binary("multiply", operator*),
      binary("divide", operator/), binary("equal", operator==), binary("not_equal", operator!=),
      binary("less", operator<), binary("less_equal", operator<=), binary("greater", operator>),
      binary("greater_equal", operator>=),
      GLIA_ROW(floor_divide), GLIA_ROW(mod), GLIA_ROW(squared_difference), GLIA_ROW(minimum),
      GLIA_ROW(maximum), GLIA_ROW(clamp), GLIA_ROW(lerp), GLIA_ROW(safe_divide), GLIA_ROW(pow),
      GLIA_ROW(safe_reciprocal), GLIA_ROW(isnan), GLIA_ROW(isfinite), GLIA_ROW(logical_not),
      GLIA_ROW(logical_and), GLIA_ROW(logical_or), GLIA_ROW(logical_xor), GLIA_ROW(where),
      GLIA_ROW(abs), GLIA_ROW(sign), GLIA_ROW(round), GLIA_ROW(ceil), GLIA_ROW(floor),
      GLIA_ROW(reciprocal), GLIA_ROW(square), GLIA_ROW(sqrt), GLIA_ROW(rsqrt), GLIA_ROW(exp),
      GLIA_ROW(expm1), GLIA_ROW(log), GLIA_ROW(log1p), GLIA_ROW(sin), GLIA_ROW(cos), GLIA_ROW(tan),
      GLIA_ROW(asin), GLIA_ROW(acos), GLIA_ROW(atan), GLIA_ROW(atan2), GLIA_ROW(sinh),
      GLIA_ROW(cosh), GLIA_ROW(tanh), GLIA_ROW(asinh), GLIA_ROW(acosh), GLIA_ROW(atanh),
      GLIA_ROW(erf), GLIA_ROW(erfinv),
      GLIA_ROW(relu), GLIA_ROW(relu6), GLIA_ROW(relu1), GLIA_ROW(leaky_relu), GLIA_ROW(elu),
      GLIA_ROW(selu), GLIA_ROW(gelu), GLIA_ROW(gelu_tanh), GLIA_ROW(silu), GLIA_ROW(sigmoid),
      GLIA_ROW(log_sigmoid), GLIA_ROW(softplus), GLIA_ROW(softsign), GLIA_ROW(softmax),
      GLIA_ROW(log_softmax),
      // clang-format on
      row(
          "negative", +[](const Tensor& x) { return -x; }),
      row(
          "to_dtype", +[](const Tensor& x, DType dtype) { return x.to(dtype); }),
      row(
          "to_device",
          +[](const Tensor& x, const std::string& name) { return x.to(parse_device(name)); }),
  };
}

}  // namespace glia::dispatch
