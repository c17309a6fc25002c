#include <glia/ops/creation.hpp>
#include <glia/ops/elementwise.hpp>
#include <glia/ops/shaping.hpp>

#include "core/backend.hpp"
#include "core/elements.hpp"
#include "ir/checks.hpp"
#include "ir/padding.hpp"
#include "ir/trace.hpp"
#include "ir/views.hpp"
#include "ops/constants.hpp"

#include <algorithm>
#include <cmath>

namespace glia {

using ir::Value;

namespace {

template <class T>
T to_element(Scalar value) {
  if constexpr (std::is_integral_v<T>) {
    const std::int64_t whole = value.integer();
    const T element = static_cast<T>(whole);
    if (element != whole) fail("the number {} does not fit in {}", whole, dtype_of<T>());
    return element;
  } else {
    return convert_element<T>(value.real());
  }
}

/// Refuses a number that would wrap or become infinite.
void check_fits(std::string_view operation, Scalar value, DType dtype) {
  const bool fits = with_element_type(dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(value.integer()) == value.integer();
    } else {
      return !std::isfinite(value.real()) ||
             std::isfinite(convert_element<double>(to_element<T>(value)));
    }
  });
  if (!fits) fail("{}: the number {} does not fit in {}", operation, value.real(), dtype);
}

/// A vector whose entry `i` is `formula(i)`.
template <class Formula>
Tensor tabulate(std::int64_t count, Device device, Formula formula) {
  using T = decltype(formula(0));
  Tensor result = ir::uninitialized({{count}, dtype_of<T>(), device});
  const Pin pin = Value::of(result).pin(Use::write);
  T* const elements = pin.as<T>();
  for (std::int64_t i = 0; i < count; ++i) elements[i] = formula(i);
  return result;
}

}  // namespace

Tensor ir::constant(Scalar value, const TensorType& type) {
  check_shape("full", type.shape);
  Tensor result = uninitialized({{}, type.dtype, type.device});
  Value& repeated = Value::of(result);
  with_element_type(type.dtype,
                    [&]<class T>(T) { *repeated.pin(Use::write).as<T>() = to_element<T>(value); });
  repeated.type.shape = type.shape;
  repeated.strides = Shape::filled(type.shape.size(), 0);
  return result;
}

std::optional<double> ir::constant_value(const Tensor& x) {
  const Value& value = Value::of(x);
  if (value.is_traced() || value.has_history || value.cut || value.is_borrowed() ||
      !is_floating(x.dtype()) || !is_uniform(value.layout())) {
    return std::nullopt;
  }
  return with_element_type(x.dtype(), [&]<class T>(T) {
    return convert_element<double>(*value.pin(Use::read).as<T>());
  });
}

Tensor ir::or_zeros(const Tensor& gradient, const Tensor& x) {
  return gradient.defined() ? gradient : constant(0, x.type());
}

std::int64_t Scalar::integer() const {
  if (is_integer_) return integer_;
  if (std::abs(real_) >= 0x1p63) fail("the number {} does not fit in int64", real_);
  if (real_ != std::trunc(real_)) {
    fail("the number {} is not an integer; convert the tensor with `to`", real_);
  }
  return static_cast<std::int64_t>(real_);
}

Tensor full(const Shape& shape, Scalar value, DType dtype, Device device) {
  check_fits("full", value, dtype);
  Tensor repeated = ir::constant(value, {shape, dtype, device});
  return ir::Trace::current() != nullptr ? repeated : ir::contiguous(repeated);
}

Tensor zeros(const Shape& shape, DType dtype, Device device) {
  return full(shape, 0, dtype, device);
}

Tensor ones(const Shape& shape, DType dtype, Device device) {
  return full(shape, 1, dtype, device);
}

Tensor full_like(const Tensor& x, Scalar value) {
  return ir::with_padding_like(full(x.shape(), value, x.dtype(), x.device()), x);
}

Tensor zeros_like(const Tensor& x) { return full_like(x, 0); }

Tensor ones_like(const Tensor& x) { return full_like(x, 1); }

Tensor scalar(Scalar value, DType dtype, Device device) { return full({}, value, dtype, device); }

Tensor arange(Scalar stop, DType dtype, Device device) {
  if (!(stop.real() >= 0)) fail("arange: the end must not be negative, but is {}", stop.real());
  const std::int64_t count = Scalar(std::ceil(stop.real())).integer();
  check_fits("arange", std::max<std::int64_t>(count - 1, 0), dtype);
  return tabulate(count, device, [](std::int64_t i) { return i; }).to(dtype);
}

Tensor linspace(double first, double last, Scalar count, DType dtype, Device device) {
  if (count.real() < 0 || count.real() != std::trunc(count.real())) {
    fail("linspace: the count must be whole and not negative, but is {}", count.real());
  }
  for (const double end : {first, last}) check_fits("linspace", std::trunc(end), dtype);
  const std::int64_t steps = std::max<std::int64_t>(count.integer() - 1, 1);
  const double step = (last - first) / static_cast<double>(steps);
  // From the nearer end, so that both ends are exact, as are whole steps.
  const auto point = [&](std::int64_t i) {
    return 2 * i <= steps ? first + step * static_cast<double>(i)
                          : last - step * static_cast<double>(steps - i);
  };
  return tabulate(count.integer(), device, point).to(dtype);
}

Tensor eye(std::int64_t size, DType dtype, Device device) {
  ir::check_shape("eye", {size, size});
  const Tensor index = arange(size, DType::int64, device);
  return (unsqueeze(index, 1) == index).to(dtype);
}

std::vector<Tensor> meshgrid(const std::vector<Tensor>& axes) {
  Shape shape;
  for (const Tensor& points : axes) {
    if (points.rank() != 1) fail("meshgrid: needs vectors, not shape {}", points.shape());
    shape.push_back(points.numel());
  }
  std::vector<Tensor> coordinates;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    Shape line = Shape::filled(axes.size(), 1);
    line[axis] = shape[axis];
    coordinates.push_back(broadcast_to(reshape(axes[axis], line), shape));
  }
  return coordinates;
}

Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype) {
  ir::check_shape("tensor", shape);
  if (bytes.size() != bytes_of(shape.numel(), dtype)) {
    fail("tensor: shape {} needs {} elements of {}, but {} were given", shape, shape.numel(), dtype,
         static_cast<double>(bytes.size()) / static_cast<double>(size_of(dtype)));
  }
  if (dtype == DType::boolean) return from_bytes(bytes, shape, DType::uint8).to(dtype);
  Tensor result = ir::uninitialized({shape, dtype});
  std::copy(bytes.begin(), bytes.end(), Value::of(result).pin(Use::write).data());
  return result;
}

Shape row_major(const Shape& shape) { return dense(shape).strides; }

Shape column_major(const Shape& shape) {
  Shape order = identity_order(shape.size());
  std::reverse(order.begin(), order.end());
  return dense(shape, order).strides;
}

Tensor wrap(const void* data, const TensorType& type, const Shape& strides) {
  ir::check_shape("wrap", type.shape);
  backend_for(type.device);
  if (strides.size() != type.shape.size()) {
    fail("wrap: strides {} do not fit shape {}", strides, type.shape);
  }
  if (type.shape.numel() == 0) return ir::uninitialized(type);
  if (data == nullptr) fail("wrap: the pointer for {} is null", type);
  if (reinterpret_cast<std::uintptr_t>(data) % size_of(type.dtype) != 0) {
    fail("wrap: the pointer is not aligned for {}; copy with `from_bytes`", type.dtype);
  }
  return ir::Trace::as_of_now(Value::tensor(
      std::make_shared<Value>(Access{type.dtype, {type.shape, strides}}, type.device,
                              std::make_shared<Storage>(data, ir::tier_of(type.device)))));
}

}  // namespace glia
