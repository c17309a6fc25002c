#pragma once

#include <glia/cell.hpp>
#include <glia/ops/creation.hpp>
#include <glia/tensor.hpp>

#include <type_traits>

#pragma GCC visibility push(default)

namespace glia {

/// A tensor, a cell or a number. Tensors broadcast as in NumPy and must share a dtype, which a
/// number takes on.
class Operand {
 public:
  Operand(Tensor tensor) : tensor_(std::move(tensor)) {}
  Operand(const Cell& cell) : tensor_(cell.value()) {}
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  Operand(T number) : number_(number), is_number_(true) {}

  bool is_number() const { return is_number_; }
  const Tensor& tensor() const { return tensor_; }
  Scalar number() const { return number_; }

 private:
  Tensor tensor_;
  Scalar number_ = 0;
  bool is_number_ = false;
};

Tensor operator-(const Tensor& x);
Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
/// Floating-point only; `floor_divide` takes integers too.
Tensor operator/(const Operand& a, const Operand& b);

/// These rebind `a`; its earlier copies keep the old value.
Tensor& operator+=(Tensor& a, const Operand& b);
Tensor& operator-=(Tensor& a, const Operand& b);
Tensor& operator*=(Tensor& a, const Operand& b);
Tensor& operator/=(Tensor& a, const Operand& b);

/// Rounds towards minus infinity. Dividing an integer by 0 is an error, in `mod` too.
Tensor floor_divide(const Operand& a, const Operand& b);
/// The remainder with the sign of `b`, as `torch.remainder`.
Tensor mod(const Operand& a, const Operand& b);
Tensor pow(const Operand& base, const Operand& exponent);
Tensor squared_difference(const Operand& a, const Operand& b);
/// NaN wins, and a tie shares the gradient.
Tensor minimum(const Operand& a, const Operand& b);
Tensor maximum(const Operand& a, const Operand& b);
Tensor clamp(const Tensor& x, const Operand& low, const Operand& high);
/// `start + weight * (end - start)`, exact at both ends.
Tensor lerp(const Operand& start, const Operand& end, const Operand& weight);

/// The value and the gradient are 0 where the quotient is not finite.
Tensor safe_divide(const Operand& a, const Operand& b);
Tensor safe_reciprocal(const Tensor& x);

// Comparisons give bool tensors, and the logical operations take them.
Tensor operator==(const Operand& a, const Operand& b);
Tensor operator!=(const Operand& a, const Operand& b);
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);
Tensor isnan(const Tensor& x);
Tensor isfinite(const Tensor& x);
Tensor logical_not(const Tensor& x);
Tensor logical_and(const Operand& a, const Operand& b);
Tensor logical_or(const Operand& a, const Operand& b);
Tensor logical_xor(const Operand& a, const Operand& b);
/// `a` where the bool `condition` holds, else `b`. Two numbers give float32.
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
/// Halves go to the even neighbour.
Tensor round(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor reciprocal(const Tensor& x);
Tensor square(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
/// The angle of the point (x, y), from -pi to pi. Its gradient at the origin is 0.
Tensor atan2(const Operand& y, const Operand& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor erfinv(const Tensor& x);

}  // namespace glia

#pragma GCC visibility pop
