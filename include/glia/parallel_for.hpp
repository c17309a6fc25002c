#pragma once

#include <glia/error.hpp>
#include <glia/ops/creation.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

/// Marks a lambda for `parallel_for`: `[=] GLIA_KERNEL(std::int64_t i) { ... }`.
#ifdef __CUDACC__
#define GLIA_KERNEL __host__ __device__
#else
#define GLIA_KERNEL
#endif

#pragma GCC visibility push(default)

namespace glia {

struct ParallelForOptions {
  /// The points that run together, and share the scratch.
  std::int64_t block_size = 256;
  std::size_t scratch_bytes = 0;
  /// Whether to return only when the work is done. On the CPU it always is.
  bool wait = true;
  /// For a GPU, nvcc must compile the call with `--extended-lambda`.
  Device device = {};
};

namespace detail {
struct GpuBlocks;
}

/// Up to `block_size` points that follow each other in row-major order.
template <std::size_t Rank>
class KernelBlock {
 public:
  using Point = std::array<std::int64_t, Rank>;

  KernelBlock(const Point& extents, std::int64_t index, std::int64_t first, std::int64_t size,
              std::byte* scratch)
      : index_(index), first_(first), size_(size), scratch_(scratch) {
    std::copy(extents.begin(), extents.end(), extents_);
  }

  GLIA_KERNEL std::int64_t index() const { return index_; }
  GLIA_KERNEL std::int64_t size() const { return size_; }
  /// Uninitialised, and aligned for any type.
  template <class T>
  GLIA_KERNEL T* scratch() const {
    return reinterpret_cast<T*>(scratch_);
  }

  /// Calls `body(place, i, j, ...)` for each point, with its place in the block. All these calls
  /// have ended when it returns. A block's code must write to memory only inside them.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
  template <class Body>
  GLIA_KERNEL void for_each(const Body& body) const {
    std::int64_t point[Rank];
#ifdef __CUDA_ARCH__
    __syncthreads();
    for (std::int64_t place = threadIdx.x; place < size_; place += blockDim.x) {
      locate(place, point);
      call(body, place, point, std::make_index_sequence<Rank>());
    }
    __syncthreads();
#else
    locate(0, point);
    for (std::int64_t place = 0; place < size_;) {
      // A plain loop along the last axis, which compilers can vectorise.
      const std::int64_t end = std::min(size_, place + extents_[Rank - 1] - point[Rank - 1]);
      for (; place < end; ++place, ++point[Rank - 1]) {
        call(body, place, point, std::make_index_sequence<Rank>());
      }
      for (std::size_t axis = Rank - 1; axis > 0 && point[axis] == extents_[axis]; --axis) {
        point[axis] = 0;
        ++point[axis - 1];
      }
    }
#endif
  }

 private:
  friend struct detail::GpuBlocks;

  GLIA_KERNEL void locate(std::int64_t place, std::int64_t* point) const {
    for (std::int64_t axis = Rank, rest = first_ + place; axis-- > 0; rest /= extents_[axis]) {
      point[axis] = rest % extents_[axis];
    }
  }

#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
  template <class Body, std::size_t... Axis>
  static GLIA_KERNEL void call(const Body& body, std::int64_t place, const std::int64_t* point,
                               std::index_sequence<Axis...> /*axes*/) {
    body(place, std::int64_t{point[Axis]}...);
  }

  std::int64_t extents_[Rank] = {};
  std::int64_t index_, first_, size_;
  std::byte* scratch_;
};

namespace detail {

/// Gets a block's index, first point, size and scratch.
using BlockBody = std::function<void(std::int64_t, std::int64_t, std::int64_t, std::byte*)>;
/// Gets the number of blocks, and the stream.
using GpuLaunch = std::function<void(unsigned, void*)>;
/// Calls one of the two. `launch` is empty if the body has no code for a GPU.
void run_blocks(const Shape& extents, const ParallelForOptions& options, const BlockBody& body,
                const GpuLaunch& launch = {});

template <class Body>
struct EachPoint {
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
  template <class... Index>
  GLIA_KERNEL void operator()(std::int64_t /*place*/, Index... index) const {
    body(index...);
  }
  template <std::size_t Rank>
  GLIA_KERNEL void operator()(const KernelBlock<Rank>& block) const {
    block.for_each(*this);
  }

  Body body;
};

struct GpuBlocks {
  /// Block `index` of those that `all`, as one block of all points, is cut into.
  template <std::size_t Rank>
  static GLIA_KERNEL KernelBlock<Rank> cut(KernelBlock<Rank> all, std::int64_t index,
                                           std::int64_t size, std::byte* scratch) {
    all.index_ = index;
    all.first_ = index * size;
    all.size_ = all.size_ - all.first_ < size ? all.size_ - all.first_ : size;
    all.scratch_ = scratch;
    return all;
  }
};

#if defined(__CUDACC__) && defined(__CUDACC_EXTENDED_LAMBDA__)
template <class Body>
constexpr bool has_gpu_code = __nv_is_extended_host_device_lambda_closure_type(Body);

template <std::size_t Rank, class Body>
__global__ void run_block_on_gpu(KernelBlock<Rank> all, std::int64_t size, Body body) {
  extern __shared__ __align__(16) std::byte scratch[];
  body(GpuBlocks::cut(all, blockIdx.x, size, scratch));
}

template <std::size_t Rank, class Body>
GpuLaunch launch_of(const std::array<std::int64_t, Rank>& sizes, const Body& body,
                    const ParallelForOptions& options) {
  return [=](unsigned blocks, void* stream) {
    const auto check = [](cudaError_t error) {
      if (error != cudaSuccess)
        throw Error(std::string("parallel_for: ") + cudaGetErrorString(error));
    };
    const auto kernel = run_block_on_gpu<Rank, Body>;
    const KernelBlock<Rank> all(sizes, 0, 0, Shape(std::span(sizes)).numel(), nullptr);
    const auto threads = static_cast<unsigned>(std::min<std::int64_t>(options.block_size, 256));
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(options.scratch_bytes)));
    kernel<<<blocks, threads, options.scratch_bytes, static_cast<cudaStream_t>(stream)>>>(
        all, options.block_size, body);
    check(cudaGetLastError());
  };
}
#else
template <class Body>
constexpr bool has_gpu_code = false;

template <class Sizes, class Body>
GpuLaunch launch_of(const Sizes& sizes, const Body& body, const ParallelForOptions& options);
#endif

template <bool on_gpu_too, std::size_t Rank, class Body>
void run_body(const std::int64_t (&extents)[Rank], const Body& body,
              const ParallelForOptions& options) {
  static_assert(Rank <= 5, "parallel_for takes 1 to 5 dimensions");
  const std::array sizes = std::to_array(extents);
  GpuLaunch launch;
  if constexpr (on_gpu_too) launch = launch_of(sizes, body, options);
  run_blocks(
      Shape(std::span(sizes)), options,
      [&](auto... place) { body(KernelBlock<Rank>(sizes, place...)); }, launch);
}

}  // namespace detail

/// Calls `body(block)` for each `KernelBlock` of the points, on Glia's threads or on a GPU.
template <std::size_t Rank, class Body>
void parallel_for_blocks(const std::int64_t (&extents)[Rank], const Body& body,
                         const ParallelForOptions& options = {}) {
  detail::run_body<detail::has_gpu_code<Body>>(extents, body, options);
}

/// Calls `body(i, j, ...)` for each point, in any order, on Glia's threads or on a GPU.
template <std::size_t Rank, class Body>
void parallel_for(const std::int64_t (&extents)[Rank], const Body& body,
                  const ParallelForOptions& options = {}) {
  constexpr bool on_gpu_too = detail::has_gpu_code<Body>;
  using Held = std::conditional_t<on_gpu_too, Body, const Body&>;
  detail::run_body<on_gpu_too>(extents, detail::EachPoint<Held>{body}, options);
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

  explicit KernelViews(Source& tensor, Device where = Device::cpu())
      : KernelViews(std::span(&tensor, 1), where) {}
  explicit KernelViews(std::span<Source> tensors, Device where = Device::cpu()) : where_(where) {
    for (Source& tensor : tensors) open(tensor);
  }

  KernelArray<T> operator[](std::size_t position) const { return arrays_.at(position); }
  /// All of them, for a kernel that picks one by its position.
  const KernelArray<T>* list() const {
    if (where_ == Device::cpu()) return arrays_.data();
    if (!list_) {
      const auto bytes = std::as_bytes(std::span(arrays_));
      list_ = from_bytes(bytes, {std::ssize(bytes)}, DType::uint8).template read<std::byte>(where_);
    }
    return reinterpret_cast<const KernelArray<T>*>(list_->data());
  }

 private:
  void open(Source& tensor) {
    KernelArray<T>& array = arrays_.emplace_back();
    if (tensor.shape().size() > array.most_axes) {
      throw Error("KernelViews: " + to_string(tensor.type()) + " has more than 8 axes");
    }
    if constexpr (std::is_const_v<T>) {
      array.data_ =
          views_.emplace_back(tensor.template read<std::remove_const_t<T>>(where_)).data();
    } else {
      array.data_ = views_.emplace_back(tensor.template write<T>(where_)).data();
    }
    std::copy(tensor.shape().begin(), tensor.shape().end(), array.sizes_);
  }

  Device where_;
  std::vector<View<T>> views_;
  std::vector<KernelArray<T>> arrays_;
  /// `arrays_` on a GPU.
  mutable std::optional<View<const std::byte>> list_;
};

}  // namespace glia

#pragma GCC visibility pop
