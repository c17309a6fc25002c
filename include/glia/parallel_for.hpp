#pragma once

#include <glia/error.hpp>
#include <glia/tensor.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <tuple>
#include <vector>

/// Marks a lambda for `parallel_for`: `[=] GLIA_KERNEL(std::int64_t i) { ... }`.
#ifdef __CUDACC__
#define GLIA_KERNEL __host__ __device__
#else
#define GLIA_KERNEL
#endif

namespace glia {

struct ParallelForOptions {
  /// The points that run together, and share the scratch.
  std::int64_t block_size = 256;
  std::size_t scratch_bytes = 0;
  /// Whether to return only when the work is done. On the CPU it always is.
  bool wait = true;
};

/// Up to `block_size` points that follow each other in row-major order.
template <std::size_t Rank>
class KernelBlock {
 public:
  using Point = std::array<std::int64_t, Rank>;

  KernelBlock(const Point& extents, std::int64_t index, std::int64_t first, std::int64_t size,
              std::byte* scratch)
      : extents_(extents), index_(index), first_(first), size_(size), scratch_(scratch) {}

  GLIA_KERNEL std::int64_t index() const { return index_; }
  GLIA_KERNEL std::int64_t size() const { return size_; }
  /// Uninitialised, and aligned for any type.
  template <class T>
  GLIA_KERNEL T* scratch() const {
    return reinterpret_cast<T*>(scratch_);
  }

  /// Calls `body(place, i, j, ...)` for each point, with its place in the block. All these calls
  /// have ended when it returns. A block's code must write to memory only inside them.
  template <class Body>
  void for_each(const Body& body) const {
    Point point;
    for (std::int64_t axis = Rank, rest = first_; axis-- > 0; rest /= extents_[axis]) {
      point[axis] = rest % extents_[axis];
    }
    for (std::int64_t place = 0; place < size_;) {
      // A plain loop along the last axis, which compilers can vectorise.
      const std::int64_t end = std::min(size_, place + extents_.back() - point.back());
      for (; place < end; ++place, ++point.back()) {
        std::apply([&](auto... index) { body(place, index...); }, point);
      }
      for (std::size_t axis = Rank - 1; axis > 0 && point[axis] == extents_[axis]; --axis) {
        point[axis] = 0;
        ++point[axis - 1];
      }
    }
  }

 private:
  Point extents_;
  std::int64_t index_, first_, size_;
  std::byte* scratch_;
};

namespace detail {
/// Gets a block's index, first point, size and scratch.
using BlockBody = std::function<void(std::int64_t, std::int64_t, std::int64_t, std::byte*)>;
void run_blocks(const Shape& extents, const ParallelForOptions& options, const BlockBody& body);
}  // namespace detail

/// Calls `body(block)` for each `KernelBlock` of the points, on Glia's threads.
template <std::size_t Rank, class Body>
void parallel_for_blocks(const std::int64_t (&extents)[Rank], const Body& body,
                         const ParallelForOptions& options = {}) {
  static_assert(Rank <= 5, "parallel_for takes 1 to 5 dimensions");
  const std::array sizes = std::to_array(extents);
  detail::run_blocks(Shape(std::span(sizes)), options,
                     [&](auto... place) { body(KernelBlock<Rank>(sizes, place...)); });
}

/// Calls `body(i, j, ...)` for each point, on Glia's threads and in any order.
template <std::size_t Rank, class Body>
void parallel_for(const std::int64_t (&extents)[Rank], const Body& body,
                  const ParallelForOptions& options = {}) {
  const auto each_point = [&](const KernelBlock<Rank>& block) {
    block.for_each([&](std::int64_t /*place*/, auto... index) { body(index...); });
  };
  parallel_for_blocks(extents, each_point, options);
}

/// A tensor's elements for a kernel, which captures this by value. Indices are not checked.
template <class T>
class KernelArray {
 public:
  GLIA_KERNEL std::int64_t size(int axis) const { return sizes_[axis]; }
  GLIA_KERNEL T* data() const { return data_; }

  template <class... Index>
  GLIA_KERNEL T& operator()(Index... index) const {
    std::int64_t position = 0;
    [[maybe_unused]] int axis = 0;
    ((position = position * sizes_[axis++] + index), ...);
    return data_[position];
  }

 private:
  template <class>
  friend class KernelViews;
  static constexpr std::size_t most_axes = 8;

  T* data_ = nullptr;
  std::int64_t sizes_[most_axes] = {};
};

/// Keeps tensors open for kernels while it lives: for writing, unless `T` is const.
template <class T>
class KernelViews {
 public:
  using Source = std::conditional_t<std::is_const_v<T>, const Tensor, Tensor>;

  explicit KernelViews(Source& tensor) : KernelViews(std::span(&tensor, 1)) {}
  explicit KernelViews(std::span<Source> tensors) {
    for (Source& tensor : tensors) open(tensor);
  }

  KernelArray<T> operator[](std::size_t position) const { return arrays_.at(position); }
  /// All of them, for a kernel that picks one by its position.
  const KernelArray<T>* list() const { return arrays_.data(); }

 private:
  void open(Source& tensor) {
    KernelArray<T>& array = arrays_.emplace_back();
    if (tensor.shape().size() > array.most_axes) {
      throw Error("KernelViews: " + to_string(tensor.type()) + " has more than 8 axes");
    }
    if constexpr (std::is_const_v<T>) {
      array.data_ = views_.emplace_back(tensor.template read<std::remove_const_t<T>>()).data();
    } else {
      array.data_ = views_.emplace_back(tensor.template write<T>()).data();
    }
    std::copy(tensor.shape().begin(), tensor.shape().end(), array.sizes_);
  }

  std::vector<View<T>> views_;
  std::vector<KernelArray<T>> arrays_;
};

}  // namespace glia
