#pragma once

#include <glia/ops/elementwise.hpp>

#include <complex>
#include <concepts>
#include <optional>
#include <span>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

/// Complex numbers, as two floating-point tensors of one type.
struct ComplexTensor {
  Tensor real;
  Tensor imag;

  Shape shape() const { return real.shape(); }
  std::int64_t size(std::int64_t axis) const { return real.size(axis); }

  /// `function` of each part: for moving, selecting or converting entries, or any real linear map.
  template <class Function>
  ComplexTensor map(const Function& function) const {
    return {function(real), function(imag)};
  }

  /// All elements in row-major order.
  template <std::floating_point T>
  std::vector<std::complex<T>> to_vector() const;

  // Only a call with a `ComplexTensor` finds these, so `glia::abs` and the like stay one function.
  friend ComplexTensor operator-(const ComplexTensor& z);
  friend ComplexTensor conj(const ComplexTensor& z);
  /// No square overflows or vanishes on the way. The gradient at 0 is 0, as is that of `angle`.
  friend Tensor abs(const ComplexTensor& z);
  /// From -pi to pi.
  friend Tensor angle(const ComplexTensor& z);
  friend ComplexTensor exp(const ComplexTensor& z);
  friend ComplexTensor matmul(const ComplexTensor& a, const ComplexTensor& b);
  friend ComplexTensor matmul(const ComplexTensor& a, const Tensor& b);
  friend ComplexTensor matmul(const Tensor& a, const ComplexTensor& b);
  friend ComplexTensor sum(const ComplexTensor& z);
  friend ComplexTensor sum(const ComplexTensor& z, const Axes& axes) { return z.sum_over(axes); }
  friend ComplexTensor sum(const ComplexTensor& z, const Axes& axes,
                           std::same_as<bool> auto keep_dims) {
    return z.sum_over(axes, keep_dims);
  }

 private:
  ComplexTensor sum_over(const Axes& axes, bool keep_dims = false) const;
};

/// `magnitude * exp(i * phase)`
ComplexTensor polar(const Operand& magnitude, const Operand& phase);

/// The two parts along a new last axis, as `torch.view_as_real` has them.
Tensor to_interleaved(const ComplexTensor& z);
/// From [..., 2], without a copy.
ComplexTensor from_interleaved(const Tensor& pairs);

/// An `Operand`, a complex tensor or a `std::complex`.
class ComplexOperand {
 public:
  template <std::convertible_to<Operand> T>
  ComplexOperand(const T& value) : real_(value) {}
  ComplexOperand(const ComplexTensor& z) : real_(z.real), imag_(z.imag) {}
  template <class T>
  ComplexOperand(const std::complex<T>& number) : real_(number.real()), imag_(number.imag()) {}

  const Operand& real() const { return real_; }
  /// A real operand has none.
  const std::optional<Operand>& imag() const { return imag_; }

 private:
  Operand real_;
  std::optional<Operand> imag_;
};

namespace detail {

template <class T>
concept ComplexNumber = std::same_as<T, std::complex<typename T::value_type>>;

template <class A, class B>
concept MakesComplex = (std::same_as<A, ComplexTensor> && std::convertible_to<B, ComplexOperand>) ||
                       (ComplexNumber<A> && std::convertible_to<B, Tensor>);

/// The operands of an operator whose result is a complex tensor.
template <class A, class B>
concept ComplexOperands = MakesComplex<A, B> || MakesComplex<B, A>;

ComplexTensor complex_add(const ComplexOperand& a, const ComplexOperand& b);
ComplexTensor complex_subtract(const ComplexOperand& a, const ComplexOperand& b);
ComplexTensor complex_multiply(const ComplexOperand& a, const ComplexOperand& b);
ComplexTensor complex_divide(const ComplexOperand& a, const ComplexOperand& b);

}  // namespace detail

// Between complex tensors, tensors, cells, and real or complex numbers.
#define GLIA_COMPLEX_OPERATOR(symbol, function)                                   \
  template <class B, detail::ComplexOperands<B> A>                                \
  ComplexTensor operator symbol(const A& a, const B& b) {                         \
    return detail::function(a, b);                                                \
  }                                                                               \
  template <std::same_as<ComplexTensor> A, std::convertible_to<ComplexOperand> B> \
  A& operator symbol##=(A& a, const B& b) {                                       \
    return a = detail::function(a, b);                                            \
  }
GLIA_COMPLEX_OPERATOR(+, complex_add)
GLIA_COMPLEX_OPERATOR(-, complex_subtract)
GLIA_COMPLEX_OPERATOR(*, complex_multiply)
GLIA_COMPLEX_OPERATOR(/, complex_divide)
#undef GLIA_COMPLEX_OPERATOR

/// Borrows the caller's memory, as `wrap` does for real numbers. Strides count complex numbers.
template <detail::ComplexNumber T>
ComplexTensor wrap(const T* data, const Shape& shape, const Shape& strides) {
  Shape in_parts = strides;
  for (std::int64_t& stride : in_parts) stride *= 2;
  const auto* const parts = reinterpret_cast<const typename T::value_type*>(data);
  return {wrap(parts, shape, in_parts), wrap(data != nullptr ? parts + 1 : parts, shape, in_parts)};
}
template <detail::ComplexNumber T>
ComplexTensor wrap(const T* data, const Shape& shape) {
  return wrap(data, shape, row_major(shape));
}

/// Copies elements in row-major order.
template <detail::ComplexNumber T>
ComplexTensor tensor(const std::vector<T>& values, const Shape& shape) {
  Shape pairs = shape;
  pairs.push_back(2);
  return from_interleaved(
      from_bytes(std::as_bytes(std::span(values)), pairs, dtype_of<typename T::value_type>()));
}
template <detail::ComplexNumber T>
ComplexTensor tensor(const std::vector<T>& values) {
  return tensor(values, {static_cast<std::int64_t>(values.size())});
}

template <std::floating_point T>
std::vector<std::complex<T>> ComplexTensor::to_vector() const {
  const Tensor pairs = to_interleaved(*this);
  std::vector<std::complex<T>> result(static_cast<std::size_t>(real.numel()));
  pairs.copy_to(std::span(reinterpret_cast<T*>(result.data()), 2 * result.size()));
  return result;
}

}  // namespace glia

#pragma GCC visibility pop
