#include "ops/complex.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops/products.hpp>
#include <glia/ops/reductions.hpp>
#include <glia/ops/shaping.hpp>

#include "ir/checks.hpp"
#include "ops/dtypes.hpp"

#include <cfloat>
#include <cmath>
#include <functional>

namespace glia {
namespace {

/// Checks the operands of one complex operation, and rounds its result once.
class ComplexOperation {
 public:
  ComplexOperation(std::string_view name, const ComplexOperand& a, const ComplexOperand& b = 0) {
    for (const ComplexOperand* operand : {&a, &b}) {
      if (operand->real().is_number()) continue;
      const Tensor& real = operand->real().tensor();
      if (const auto& imag = operand->imag()) ir::check_complex(name, {real, imag->tensor()});
      ir::check_floating(name, real);
      if (like_.defined()) ir::check_same_dtype(name, like_, real);
      like_ = real;
    }
  }

  /// As tensors to compute with. A real operand gives no `imag`.
  ComplexTensor parts(const ComplexOperand& z) const {
    const auto part = [&](const Operand& x) {
      if (!x.is_number()) return ir::widened(x.tensor());
      return scalar(x.number(), like_.dtype() == DType::float64 ? DType::float64 : DType::float32);
    };
    return {part(z.real()), z.imag() ? part(*z.imag()) : Tensor()};
  }

  /// An `imag` that only one operand gave may have yet to be broadcast, and to follow `real`.
  ComplexTensor result(const Tensor& real, const Tensor& imag) const {
    return {real.to(like_.dtype()),
            broadcast_to(imag.to(like_.dtype()).to(real.device()), real.shape())};
  }

 private:
  Tensor like_;
};

/// `z / unit`, whose larger part has the size 1 unless `z` is 0. The unit has no history.
struct ScaledComplex {
  explicit ScaledComplex(const ComplexTensor& z) {
    const Tensor peak = maximum(abs(detach(z.real)), abs(detach(z.imag)));
    unit = where(peak == 0, 1, peak);
    value = z.map([&](const Tensor& x) { return where(isfinite(x), x / unit, sign(x)); });
    squared_size = square(value.real) + square(value.imag);
  }

  Tensor unit;
  ComplexTensor value;
  Tensor squared_size;
};

template <class Product>
ComplexTensor complex_product(std::string_view name, const ComplexOperand& left,
                              const ComplexOperand& right, const Product& times) {
  const ComplexOperation operation(name, left, right);
  const ComplexTensor a = operation.parts(left), b = operation.parts(right);
  const Tensor both_real = times(a.real, b.real);
  if (!a.imag.defined()) return operation.result(both_real, times(a.real, b.imag));
  if (!b.imag.defined()) return operation.result(both_real, times(a.imag, b.real));
  return operation.result(both_real - times(a.imag, b.imag),
                          times(a.real, b.imag) + times(a.imag, b.real));
}

ComplexTensor complex_matmul(const ComplexOperand& left, const ComplexOperand& right) {
  return complex_product("matmul", left, right,
                         [](const Tensor& a, const Tensor& b) { return matmul(a, b); });
}

}  // namespace

void ir::check_complex(std::string_view operation, const ComplexTensor& z) {
  if (!z.real.defined() || !z.imag.defined())
    fail("{}: a complex tensor lacks its real or its imaginary part", operation);
  if (z.real.type() != z.imag.type()) {
    fail("{}: the parts of a complex tensor differ: {} and {}", operation, z.real.type(),
         z.imag.type());
  }
  check_floating(operation, z.real);
}

ComplexTensor detail::complex_add(const ComplexOperand& a, const ComplexOperand& b) {
  const ComplexOperation operation("add", a, b);
  const ComplexTensor x = operation.parts(a), y = operation.parts(b);
  const Tensor real = x.real + y.real;
  return operation.result(real, !a.imag() ? y.imag : !b.imag() ? x.imag : x.imag + y.imag);
}

ComplexTensor detail::complex_subtract(const ComplexOperand& a, const ComplexOperand& b) {
  const ComplexOperation operation("subtract", a, b);
  const ComplexTensor x = operation.parts(a), y = operation.parts(b);
  const Tensor real = x.real - y.real;
  return operation.result(real, !a.imag() ? -y.imag : !b.imag() ? x.imag : x.imag - y.imag);
}

ComplexTensor detail::complex_multiply(const ComplexOperand& a, const ComplexOperand& b) {
  return complex_product("multiply", a, b, std::multiplies<Tensor>());
}

ComplexTensor detail::complex_divide(const ComplexOperand& a, const ComplexOperand& b) {
  const ComplexOperation operation("divide", a, b);
  const ComplexTensor x = operation.parts(a), y = operation.parts(b);
  if (!b.imag()) return operation.result(x.real / y.real, x.imag / y.real);
  const ScaledComplex divisor(y);
  const ComplexTensor turn = conj(divisor.value) / divisor.squared_size;
  const ComplexTensor turned = a.imag() ? x * turn : x.real * turn;
  return operation.result(turned.real / divisor.unit, turned.imag / divisor.unit);
}

ComplexTensor polar(const Operand& magnitude, const Operand& phase) {
  if (magnitude.is_number() && phase.is_number()) fail("polar: needs a tensor, not two numbers");
  const ComplexOperation operation("polar", magnitude, phase);
  const Tensor size = operation.parts(magnitude).real, turn = operation.parts(phase).real;
  return operation.result(size * cos(turn), size * sin(turn));
}

// GCC does not apply the header's visibility to a friend.
#pragma GCC visibility push(default)

ComplexTensor operator-(const ComplexTensor& z) {
  ir::check_complex("negate", z);
  return {-z.real, -z.imag};
}

ComplexTensor conj(const ComplexTensor& z) {
  ir::check_complex("conj", z);
  return {z.real, -z.imag};
}

Tensor abs(const ComplexTensor& z) {
  const ScaledComplex scaled(ComplexOperation("abs", z).parts(z));
  const Tensor at_zero = scaled.squared_size == 0;
  const Tensor size = where(at_zero, 0, sqrt(where(at_zero, 1, scaled.squared_size)));
  return (size * scaled.unit).to(z.real.dtype());
}

Tensor angle(const ComplexTensor& z) {
  ir::check_complex("angle", z);
  return atan2(z.imag, z.real);
}

ComplexTensor exp(const ComplexTensor& z) {
  const ComplexOperation operation("exp", z);
  const ComplexTensor wide = operation.parts(z);
  const Tensor size = exp(wide.real);
  // Two huge factors stand for an infinite one, which keeps a sine of 0 and gives the same slope.
  const Tensor is_real_overflow = logical_and(size == INFINITY, wide.imag == 0);
  const double huge = size.dtype() == DType::float64 ? DBL_MAX : FLT_MAX;
  const Tensor imag = where(is_real_overflow, huge, size) * sin(wide.imag);
  return operation.result(size * cos(wide.imag),
                          imag * where(is_real_overflow, huge, ones_like(size)));
}

ComplexTensor matmul(const ComplexTensor& a, const ComplexTensor& b) {
  return complex_matmul(a, b);
}
ComplexTensor matmul(const ComplexTensor& a, const Tensor& b) { return complex_matmul(a, b); }
ComplexTensor matmul(const Tensor& a, const ComplexTensor& b) { return complex_matmul(a, b); }

ComplexTensor sum(const ComplexTensor& z) {
  ir::check_complex("sum", z);
  return {sum(z.real), sum(z.imag)};
}

#pragma GCC visibility pop

ComplexTensor ComplexTensor::sum_over(const Axes& axes, bool keep_dims) const {
  ir::check_complex("sum", *this);
  return {sum(real, axes, keep_dims), sum(imag, axes, keep_dims)};
}

Tensor to_interleaved(const ComplexTensor& z) {
  ir::check_complex("to_interleaved", z);
  return stack({z.real, z.imag}, -1);
}

ComplexTensor from_interleaved(const Tensor& pairs) {
  ir::check_floating("from_interleaved", pairs);
  if (pairs.rank() == 0 || pairs.size(-1) != 2)
    fail("from_interleaved: the last axis of {} must have size 2", pairs.shape());
  const std::vector<Tensor> parts = unbind(pairs, -1);
  return {parts[0], parts[1]};
}

}  // namespace glia
