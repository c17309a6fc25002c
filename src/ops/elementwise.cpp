#include "ops/elementwise.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops/shaping.hpp>

#include "ir/checks.hpp"
#include "ir/views.hpp"
#include "ops/constants.hpp"
#include "ops/dtypes.hpp"
#include "ops/indexing.hpp"
#include "ops/padded_rows.hpp"
#include "ops/updates.hpp"

#include <cmath>
#include <limits>
#include <numbers>

namespace glia {

using ir::elementwise;
using ir::Op;

namespace {

Tensor logical(std::string_view operation, Op op, const Operand& a, const Operand& b) {
  for (const Operand* operand : {&a, &b}) {
    if (!operand->is_number() && operand->tensor().dtype() != DType::boolean) {
      fail("{}: needs bool tensors, not {}", operation, operand->tensor().type());
    }
  }
  return elementwise(op, {a, b}).to(DType::boolean);
}

/// An operand in the type of `x`.
Tensor like(const Operand& operand, const Tensor& x) {
  return operand.is_number() ? ir::constant(operand.number(), x.type()) : operand.tensor();
}

bool is_whole(const Operand& x) {
  return x.is_number() ? x.number().is_integer()
                       : x.tensor().defined() && is_integer(x.tensor().dtype());
}

/// `floor_divide` or `mod`. Their kernels give 0 for an integer divided by 0, so as not to trap.
Tensor divided(Op op, const Operand& a, const Operand& b) {
  Tensor result = elementwise(op, {a, b});
  const bool is_exact = is_integer(result.dtype()) || (is_whole(a) && is_whole(b));
  if (!is_exact || result.numel() == 0) return result;
  const std::string complaint =
      fmt::format("{}: an integer is divided by 0", ir::primitive(op).name);
  if (!b.is_number()) return ir::requiring(result, b != 0, complaint);
  if (b.number().real() == 0) throw Error(complaint);
  return result;
}

/// Whether `x` is below 0, or is -0.
Tensor has_minus_sign(const Tensor& x) { return logical_or(x < 0, 1 / x < 0); }

/// `atan2` of checked tensors. It divides by the larger one, so no derivative overflows early.
Tensor angle_of(const Tensor& y, const Tensor& x) {
  constexpr double pi = std::numbers::pi;
  const Tensor is_steep = abs(y) > abs(x);
  // Two zeros or two infinities have no quotient, but their signs do.
  const Tensor is_open = logical_and(abs(y) == abs(x), logical_or(x == 0, abs(x) == INFINITY));
  const Tensor rise = where(is_open, sign(y), where(is_steep, -x, y));
  const Tensor run = where(is_open, where(x == 0, 1, sign(x)), where(is_steep, y, x));
  const Tensor rest = atan(rise / run);
  const Tensor half_turn = where(has_minus_sign(y), -pi, like(pi, y));
  return where(is_steep, half_turn / 2 + rest, where(has_minus_sign(x), half_turn + rest, rest));
}

}  // namespace

Tensor operator-(const Tensor& x) { return elementwise(Op::negate, {x}); }
Tensor operator+(const Operand& a, const Operand& b) { return elementwise(Op::add, {a, b}); }
Tensor operator-(const Operand& a, const Operand& b) { return elementwise(Op::subtract, {a, b}); }
Tensor operator*(const Operand& a, const Operand& b) { return elementwise(Op::multiply, {a, b}); }
Tensor operator/(const Operand& a, const Operand& b) { return elementwise(Op::divide, {a, b}); }

Tensor& operator+=(Tensor& a, const Operand& b) { return a = a + b; }
Tensor& operator-=(Tensor& a, const Operand& b) { return a = a - b; }
Tensor& operator*=(Tensor& a, const Operand& b) { return a = a * b; }
Tensor& operator/=(Tensor& a, const Operand& b) { return a = a / b; }

Tensor floor_divide(const Operand& a, const Operand& b) { return divided(Op::floor_divide, a, b); }
Tensor mod(const Operand& a, const Operand& b) { return divided(Op::mod, a, b); }

Tensor pow(const Operand& base, const Operand& exponent) {
  if (exponent.is_number() && !base.is_number()) {
    const double power = exponent.number().real();
    if (power == 2) return square(base.tensor());
    if (power == 3) return square(base.tensor()) * base;
  }
  return elementwise(Op::pow, {base, exponent});
}

Tensor squared_difference(const Operand& a, const Operand& b) { return square(a - b); }
Tensor minimum(const Operand& a, const Operand& b) { return elementwise(Op::minimum, {a, b}); }
Tensor maximum(const Operand& a, const Operand& b) { return elementwise(Op::maximum, {a, b}); }

Tensor clamp(const Tensor& x, const Operand& low, const Operand& high) {
  // At a bound `x` takes the whole gradient, as in PyTorch. A bound that is NaN wins too.
  const auto beyond = [&](const Tensor& outside, const Operand& bound) {
    if (!bound.is_number()) return logical_or(outside, isnan(bound.tensor()));
    return std::isnan(bound.number().real()) ? ones_like(outside) : outside;
  };
  const Tensor raised = where(beyond(x < low, low), low, x);
  return where(beyond(raised > high, high), high, raised);
}

Tensor lerp(const Operand& start, const Operand& end, const Operand& weight) {
  // From the nearer end, or a large `start` would swallow a small `end` even at the weight 1.
  if (weight.is_number()) {
    const double share = weight.number().real();
    return share <= 0.5 ? elementwise(Op::lerp, {start, end, share})
                        : elementwise(Op::lerp, {end, start, 1 - share});
  }
  const Tensor& share = weight.tensor();
  ir::check_floating("lerp", share);
  return where(share <= 0.5, elementwise(Op::lerp, {start, end, share}),
               elementwise(Op::lerp, {end, start, 1 - share}));
}

Tensor safe_divide(const Operand& a, const Operand& b) {
  // Dividing 0 by 1 in the bad places keeps every derivative finite.
  const Tensor quotient = a / b;
  const Tensor finite = isfinite(quotient);
  return where(finite, like(a, quotient), 0) / where(finite, like(b, quotient), 1);
}

Tensor safe_reciprocal(const Tensor& x) { return safe_divide(1, x); }

Tensor operator==(const Operand& a, const Operand& b) {
  if (a.is_number() || b.is_number()) return elementwise(Op::equal, {a, b});
  return elementwise(
      Op::equal, {ir::as_rows_of(b.tensor(), a.tensor()), ir::as_rows_of(a.tensor(), b.tensor())});
}
Tensor operator!=(const Operand& a, const Operand& b) { return elementwise(Op::not_equal, {a, b}); }
Tensor operator<(const Operand& a, const Operand& b) { return elementwise(Op::less, {a, b}); }
Tensor operator<=(const Operand& a, const Operand& b) {
  return elementwise(Op::less_equal, {a, b});
}
Tensor operator>(const Operand& a, const Operand& b) { return b < a; }
Tensor operator>=(const Operand& a, const Operand& b) { return b <= a; }

Tensor isnan(const Tensor& x) { return elementwise(Op::not_equal, {x, x}); }

Tensor isfinite(const Tensor& x) {
  if (!is_floating(x.dtype())) return ones(x.shape(), DType::boolean, x.device());
  return abs(x) < std::numeric_limits<double>::infinity();
}

Tensor logical_not(const Tensor& x) { return logical("logical_not", Op::equal, x, false); }
Tensor logical_and(const Operand& a, const Operand& b) {
  return logical("logical_and", Op::minimum, a, b);
}
Tensor logical_or(const Operand& a, const Operand& b) {
  return logical("logical_or", Op::maximum, a, b);
}
Tensor logical_xor(const Operand& a, const Operand& b) {
  return logical("logical_xor", Op::not_equal, a, b);
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  return elementwise(Op::where, {condition, a, b});
}

Tensor reciprocal(const Tensor& x) { return 1 / x; }
Tensor square(const Tensor& x) { return x * x; }
Tensor rsqrt(const Tensor& x) { return (1 / sqrt(ir::widened(x))).to(x.dtype()); }

Tensor atan2(const Operand& y, const Operand& x) {
  const Tensor model = !y.is_number() ? y.tensor() : !x.is_number() ? x.tensor() : scalar(0);
  ir::check_floating("atan2", model);
  const Tensor rise = like(y, model), run = like(x, model);
  ir::check_same_dtype("atan2", rise, run);
  ir::broadcast_shapes("atan2", rise.shape(), run.shape());
  return angle_of(ir::widened(rise), ir::widened(run)).to(model.dtype());
}

Tensor abs(const Tensor& x) { return elementwise(Op::abs, {x}); }
Tensor sign(const Tensor& x) { return elementwise(Op::sign, {x}); }
Tensor round(const Tensor& x) { return elementwise(Op::round, {x}); }
Tensor ceil(const Tensor& x) { return elementwise(Op::ceil, {x}); }
Tensor floor(const Tensor& x) { return elementwise(Op::floor, {x}); }
Tensor sqrt(const Tensor& x) { return elementwise(Op::sqrt, {x}); }
Tensor exp(const Tensor& x) { return elementwise(Op::exp, {x}); }
Tensor expm1(const Tensor& x) { return elementwise(Op::expm1, {x}); }
Tensor log(const Tensor& x) { return elementwise(Op::log, {x}); }
Tensor log1p(const Tensor& x) { return elementwise(Op::log1p, {x}); }
Tensor sin(const Tensor& x) { return elementwise(Op::sin, {x}); }
Tensor cos(const Tensor& x) { return elementwise(Op::cos, {x}); }
Tensor tan(const Tensor& x) { return elementwise(Op::tan, {x}); }
Tensor asin(const Tensor& x) { return elementwise(Op::asin, {x}); }
Tensor acos(const Tensor& x) { return elementwise(Op::acos, {x}); }
Tensor atan(const Tensor& x) { return elementwise(Op::atan, {x}); }
Tensor sinh(const Tensor& x) { return elementwise(Op::sinh, {x}); }
Tensor cosh(const Tensor& x) { return elementwise(Op::cosh, {x}); }
Tensor tanh(const Tensor& x) { return elementwise(Op::tanh, {x}); }
Tensor asinh(const Tensor& x) { return elementwise(Op::asinh, {x}); }
Tensor acosh(const Tensor& x) { return elementwise(Op::acosh, {x}); }
Tensor atanh(const Tensor& x) { return elementwise(Op::atanh, {x}); }
Tensor erf(const Tensor& x) { return elementwise(Op::erf, {x}); }
Tensor erfinv(const Tensor& x) { return elementwise(Op::erfinv, {x}); }

Tensor ir::lerp_square(const Operand& average, const Operand& x, const Operand& weight) {
  return elementwise(Op::lerp_square, {average, x, weight});
}

Tensor ir::adaptive_step(const Operand& parameter, const Operand& direction,
                         const Operand& second_moment, const Operand& rate, const Operand& eps) {
  return elementwise(Op::adaptive_step, {parameter, direction, second_moment, rate, eps});
}

}  // namespace glia
