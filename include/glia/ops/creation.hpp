#pragma once

#include <glia/tensor.hpp>

#include <concepts>
#include <initializer_list>
#include <span>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

/// A C++ number of any type. Integers stay exact beyond 2^53.
class Scalar {
 public:
  template <std::integral T>
  Scalar(T value)
      : real_(static_cast<double>(value)),
        integer_(static_cast<std::int64_t>(value)),
        is_integer_(std::is_signed_v<T> || integer_ >= 0) {}
  template <std::floating_point T>
  Scalar(T value) : real_(static_cast<double>(value)) {}

  double real() const { return real_; }
  /// Whether it was given as an integer, and fits in int64.
  bool is_integer() const { return is_integer_; }
  /// Throws unless the number is whole and fits.
  std::int64_t integer() const;

 private:
  double real_;
  std::int64_t integer_ = 0;
  bool is_integer_ = false;
};

Tensor full(const Shape& shape, Scalar value, DType dtype = DType::float32, Device device = {});
Tensor zeros(const Shape& shape, DType dtype = DType::float32, Device device = {});
Tensor ones(const Shape& shape, DType dtype = DType::float32, Device device = {});
Tensor full_like(const Tensor& x, Scalar value);
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);
/// A tensor of rank 0.
Tensor scalar(Scalar value, DType dtype = DType::float32, Device device = {});

/// The whole numbers from 0 that are less than `stop`.
Tensor arange(Scalar stop, DType dtype = DType::int64, Device device = {});
/// `count` evenly spaced numbers, both ends included.
Tensor linspace(double first, double last, Scalar count, DType dtype = DType::float32,
                Device device = {});
Tensor eye(std::int64_t size, DType dtype = DType::float32, Device device = {});

/// The points of Sobol's sequence from number `first` on, as [count, dimensions] in [0, 1).
Tensor sobol(std::int64_t count, std::int64_t dimensions, std::int64_t first = 0,
             DType dtype = DType::float32, Device device = {});
/// The coordinates of a grid whose axis `i` has the points of the vector `axes[i]`.
std::vector<Tensor> meshgrid(const std::vector<Tensor>& axes);

/// Copies elements in row-major order and the machine's byte order.
Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype);

/// Copies elements in row-major order. Their C++ type gives the dtype.
template <class T>
Tensor tensor(const std::vector<T>& values, const Shape& shape) {
  if constexpr (std::is_same_v<T, bool>) {
    return tensor(std::vector<std::uint8_t>(values.begin(), values.end()), shape)
        .to(DType::boolean);
  } else {
    return from_bytes(std::as_bytes(std::span(values)), shape, dtype_of<T>());
  }
}
template <class T>
Tensor tensor(const std::vector<T>& values) {
  return tensor(values, {static_cast<std::int64_t>(values.size())});
}
template <class T>
Tensor tensor(std::initializer_list<T> values, const Shape& shape) {
  return tensor(std::vector<T>(values), shape);
}
template <class T>
Tensor tensor(std::initializer_list<T> values) {
  return tensor(std::vector<T>(values));
}

/// Strides, in elements, of densely packed arrays as C and as Fortran store them.
Shape row_major(const Shape& shape);
Shape column_major(const Shape& shape);

/// Borrows the caller's memory without a copy. Glia never writes to it. It must outlive the tensor
/// and its slices, which see the caller's changes.
Tensor wrap(const void* data, const TensorType& type, const Shape& strides);
template <class T>
Tensor wrap(const T* data, const Shape& shape, const Shape& strides) {
  return wrap(static_cast<const void*>(data), TensorType{shape, dtype_of<T>()}, strides);
}
template <class T>
Tensor wrap(const T* data, const Shape& shape) {
  return wrap(data, shape, row_major(shape));
}

}  // namespace glia

#pragma GCC visibility pop
