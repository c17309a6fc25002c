#pragma once

#include <glia/device.hpp>
#include <glia/dtype.hpp>
#include <glia/error.hpp>
#include <glia/shape.hpp>

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace glia {

namespace ir {
struct Value;
}

template <class T>
class View;

/// Everything about a tensor but its elements.
struct TensorType {
  Shape shape = {};
  DType dtype = DType::float32;
  Device device = {};

  friend bool operator==(const TensorType&, const TensorType&) = default;
};

/// "float32 [32, 5]"
std::string to_string(const TensorType& type);
std::ostream& operator<<(std::ostream& out, const TensorType& type);

/// An array of any rank, and a value: copies are cheap and never see later writes.
class Tensor {
 public:
  /// An undefined tensor, which stands for an absent argument.
  Tensor() = default;
  Tensor(const Tensor& other);
  Tensor(Tensor&&) noexcept = default;
  /// Only a named tensor can be assigned or written to: `x[0] = v` would change a copy, so it does
  /// not compile. Use `update_slice`.
  Tensor& operator=(const Tensor& other) &;
  Tensor& operator=(Tensor&&) & noexcept = default;
  ~Tensor() = default;

  bool defined() const { return value_ != nullptr; }
  const TensorType& type() const&;
  const Shape& shape() const& { return type().shape; }
  /// A temporary gives copies, so that a reference to them outlives it.
  TensorType type() const&& { return type(); }
  Shape shape() const&& { return shape(); }
  DType dtype() const { return type().dtype; }
  Device device() const { return type().device; }
  std::int64_t rank() const { return static_cast<std::int64_t>(shape().size()); }
  std::int64_t numel() const { return shape().numel(); }
  /// The length of an axis. Here and everywhere, a negative axis counts from the end.
  std::int64_t size(std::int64_t axis) const;

  Tensor to(DType dtype) const;
  /// The same value, whose operations run there. Its elements follow when they are needed.
  Tensor to(Device device) const;
  /// One entry along the first axis, without that axis.
  Tensor operator[](std::int64_t index) const;

  /// The only element, converted to `T`. This and the next two throw if `T` cannot hold a value.
  template <class T>
  T item() const {
    T result{};
    copy_out(&result, dtype_of<T>(), 1);
    return result;
  }

  /// All elements in row-major order, converted to `T`.
  template <class T>
  std::vector<T> to_vector() const {
    if constexpr (std::is_same_v<T, bool>) {
      const auto bytes = to(DType::boolean).template to_vector<std::uint8_t>();
      return {bytes.begin(), bytes.end()};
    } else {
      std::vector<T> result(static_cast<std::size_t>(numel()));
      copy_to(std::span(result));
      return result;
    }
  }

  /// Fills `out`, which must have `numel()` elements, in row-major order.
  template <class T>
  void copy_to(std::span<T> out) const {
    copy_out(out.data(), dtype_of<T>(), static_cast<std::int64_t>(out.size()));
  }
  template <class T, std::size_t Size>
  void copy_to(std::span<T, Size> out) const {
    copy_to(std::span<T>(out));
  }

  // A view brings the elements to the host or to a device, and pins them there while it is open.

  /// Opens the elements for reading. `T` is the element type, or `std::byte` for the raw bytes.
  template <class T>
  View<const T> read(Device where = Device::cpu()) const;

  /// Opens the elements for reading and writing. Shared or borrowed memory is copied first. A
  /// gradient that would have to pass through the result is refused.
  template <class T>
  View<T> write(Device where = Device::cpu()) &;

  /// The same for a caller that sets every element. The old ones are neither copied nor fetched.
  template <class T>
  View<T> overwrite(Device where = Device::cpu()) &;

 private:
  friend struct ir::Value;

  /// Row-major memory, and what keeps it alive.
  struct Opened {
    std::shared_ptr<void> lease;
    void* data;
  };

  void copy_out(void* out, DType dtype, std::int64_t count) const;
  void require_dtype(DType dtype) const;
  Opened open_for_reading(Device where = Device::cpu()) const;
  Opened open_for_writing(Device where, bool keeps_elements);
  template <class T>
  View<T> view_of(Opened opened) const;

  std::shared_ptr<ir::Value> value_;
};

namespace detail {
std::size_t checked_offset(const Shape& shape, std::span<const std::int64_t> index);
}

/// A tensor's elements in row-major order, valid while the view lives.
template <class T>
class View {
 public:
  T* data() const { return elements_.data(); }
  std::size_t size() const { return elements_.size(); }
  T* begin() const { return data(); }
  T* end() const { return data() + size(); }
  std::span<T> span() const { return elements_; }

  /// By row-major position, unchecked.
  T& operator[](std::size_t position) const { return elements_[position]; }

  /// By one index per axis, checked.
  template <class... Index>
  T& operator()(Index... index) const {
    const std::array<std::int64_t, sizeof...(Index)> indices{static_cast<std::int64_t>(index)...};
    return elements_[detail::checked_offset(shape_, indices)];
  }

 private:
  friend class Tensor;
  View(std::shared_ptr<void> lease, std::span<T> elements, Shape shape)
      : lease_(std::move(lease)), elements_(elements), shape_(std::move(shape)) {}

  std::shared_ptr<void> lease_;
  std::span<T> elements_;
  Shape shape_;
};

template <class T>
View<T> Tensor::view_of(Opened opened) const {
  const std::size_t count = static_cast<std::size_t>(numel()) * size_of(dtype()) / sizeof(T);
  return {std::move(opened.lease), {static_cast<T*>(opened.data), count}, shape()};
}

template <class T>
View<const T> Tensor::read(Device where) const {
  if constexpr (!std::is_same_v<T, std::byte>) require_dtype(dtype_of<T>());
  return view_of<const T>(open_for_reading(where));
}

template <class T>
View<T> Tensor::write(Device where) & {
  if constexpr (!std::is_same_v<T, std::byte>) require_dtype(dtype_of<T>());
  return view_of<T>(open_for_writing(where, /*keeps_elements=*/true));
}

template <class T>
View<T> Tensor::overwrite(Device where) & {
  if constexpr (!std::is_same_v<T, std::byte>) require_dtype(dtype_of<T>());
  return view_of<T>(open_for_writing(where, /*keeps_elements=*/false));
}

/// The elements in nested brackets, with the middle of long axes left out.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace glia

#pragma GCC visibility pop
