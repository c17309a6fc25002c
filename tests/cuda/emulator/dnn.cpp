// cuDNN's convolutions as its manual defines them, with the channels last.
#include "cuda/emulator/emulator.hpp"

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

/// Always with three axes of space, of which the first may be filled in.
struct cudnnTensorStruct {
  void set(cudnnDataType_t dtype, cudnnTensorFormat_t format, int its_rank, const int* given) {
    emulator::require(format == CUDNN_TENSOR_NHWC && (its_rank == 4 || its_rank == 5),
                      "Glia's arrays are NHWC or NDHWC");
    emulator::require(*std::min_element(given, given + its_rank) > 0, "no size is 0");
    *this = {dtype, its_rank, given[0], given[1]};
    std::copy(given + 2, given + its_rank, space.end() - (its_rank - 2));
  }
  std::int64_t points() const { return std::int64_t{space[0]} * space[1] * space[2]; }
  std::int64_t count() const { return outer * points() * channels; }
  std::array<int, 3> point(int number) const {
    return {number / space[2] / space[1], number / space[2] % space[1], number % space[2]};
  }

  cudnnDataType_t type = {};
  int rank = 0, outer = 0, channels = 0;
  std::array<int, 3> space = {1, 1, 1};
};
struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
  std::array<int, 3> padding = {0, 0, 0}, strides = {1, 1, 1}, dilations = {1, 1, 1};
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace emulator {
namespace {

constexpr std::size_t dnn_workspace = 500;

struct Convolution {
  cudnnStatus_t query(std::size_t* workspace) const {
    require_context();
    require(x.outer == y.outer && x.channels == w.channels && y.channels == w.outer,
            "the channels fit");
    for (int axis = 0; axis < 3; ++axis) {
      const int window = (w.space[axis] - 1) * slide.dilations[axis] + 1;
      require(slide.padding[axis] >= 0 && slide.dilations[axis] > 0,
              "padding and dilation are not negative");
      require(y.space[axis] ==
                  1 + (x.space[axis] + 2 * slide.padding[axis] - window) / slide.strides[axis],
              "the output has the size that follows");
    }
    *workspace = dnn_workspace;
    // The real one has gaps of this kind.
    const bool is_rare = x.rank == 5 && x.type == CUDNN_DATA_DOUBLE;
    return number("DECLINES") != 0 || is_rare ? CUDNN_STATUS_NOT_SUPPORTED_LAYOUT
                                              : CUDNN_STATUS_SUCCESS;
  }

  /// -1 for padding.
  int point_under(int place, int tap) const {
    const std::array<int, 3> at = y.point(place), taps = w.point(tap);
    int point = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const int along =
          at[axis] * slide.strides[axis] + taps[axis] * slide.dilations[axis] - slide.padding[axis];
      if (along < 0 || along >= x.space[axis]) return -1;
      point = point * x.space[axis] + along;
    }
    return point;
  }

  template <class T>
  void run(const T* input, T* weights, T* output, bool is_forward) const {
    const bool cuts = sizeof(T) == 4 && slide.math != CUDNN_FMA_MATH;
    const auto cut = [&](T value) -> double { return cuts ? to_tf32(value) : value; };
    std::vector<double> totals(is_forward ? y.count() : w.count());
    for (std::int64_t row = 0; row < y.outer * y.points(); ++row) {
      for (int tap = 0; tap < w.points(); ++tap) {
        const int point = point_under(row % y.points(), tap);
        const T* const under =
            input + (row / y.points() * x.points() + std::max(point, 0)) * x.channels;
        for (int out = 0; out < y.channels && point >= 0; ++out) {
          const std::int64_t in_y = row * y.channels + out,
                             in_w = (out * w.points() + tap) * w.channels;
          for (int c = 0; c < x.channels; ++c) {
            totals[is_forward ? in_y : in_w + c] +=
                cut(under[c]) * cut(is_forward ? weights[in_w + c] : output[in_y]);
          }
        }
      }
    }
    std::ranges::copy(totals, is_forward ? output : weights);
  }

  cudnnStatus_t start(cudnnHandle_t handle, std::array<const void*, 3> arrays, const void* alpha,
                      const void* beta, void* workspace, bool is_forward) const {
    const Lock lock(mutex());
    const auto launch = [&]<class T>(T) {
      require(*static_cast<const T*>(alpha) == 1 && *static_cast<const T*>(beta) == 0,
              "a convolution replaces its result");
      const auto find = [&](int which, const cudnnTensorStruct& array) {
        require(reinterpret_cast<std::uintptr_t>(arrays[which]) % 16 == 0, "an array is aligned");
        return reinterpret_cast<T*>(reach(arrays[which], array.count() * sizeof(T)));
      };
      enqueue(handle->stream, [=, *this, input = find(0, x), weights = find(1, w),
                               output = find(2, y), spoiled = reach(workspace, dnn_workspace)] {
        std::memset(spoiled, 0xff, dnn_workspace);
        run(input, weights, output, is_forward);
        return true;
      });
    };
    x.type == CUDNN_DATA_DOUBLE ? launch(0.0) : launch(0.0F);
    ++number("CONVOLUTIONS");
    return CUDNN_STATUS_SUCCESS;
  }

  cudnnTensorStruct x, w, y;
  cudnnConvolutionStruct slide;
};

template <class T>
cudnnStatus_t make(T** made) {
  *made = new T;
  return CUDNN_STATUS_SUCCESS;
}

template <class T>
cudnnStatus_t discard(T* descriptor) {
  delete descriptor;
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace
}  // namespace emulator

using namespace emulator;

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) { return make(handle); }
cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* x) { return make(x); }
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* w) { return make(w); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* slide) {
  return make(slide);
}
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t x) { return discard(x); }
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t w) { return discard(w); }
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t slide) {
  return discard(slide);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensorNdDescriptorEx(cudnnTensorDescriptor_t x, cudnnTensorFormat_t format,
                                           cudnnDataType_t type, int rank, const int sizes[]) {
  x->set(type, format, rank, sizes);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t w, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank, const int sizes[]) {
  return cudnnSetTensorNdDescriptorEx(w, format, type, rank, sizes);
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t slide, int axes,
                                              const int padding[], const int strides[],
                                              const int dilations[], cudnnConvolutionMode_t mode,
                                              cudnnDataType_t /*type*/) {
  std::copy_n(padding, axes, slide->padding.end() - axes);
  std::copy_n(strides, axes, slide->strides.end() - axes);
  std::copy_n(dilations, axes, slide->dilations.end() - axes);
  return mode == CUDNN_CROSS_CORRELATION ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t slide,
                                          cudnnMathType_t math) {
  slide->math = math;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t slide, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t /*algorithm*/, std::size_t* bytes) {
  return Convolution{*x, *w, *y, *slide}.query(bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t slide, cudnnFilterDescriptor_t w,
    cudnnConvolutionBwdFilterAlgo_t /*algorithm*/, std::size_t* bytes) {
  return Convolution{*x, *w, *y, *slide}.query(bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x, const void* input,
                                      cudnnFilterDescriptor_t w, const void* weights,
                                      cudnnConvolutionDescriptor_t slide,
                                      cudnnConvolutionFwdAlgo_t /*algorithm*/, void* workspace,
                                      std::size_t /*bytes*/, const void* beta,
                                      cudnnTensorDescriptor_t y, void* output) {
  return Convolution{*x, *w, *y, *slide}.start(handle, {input, weights, output}, alpha, beta,
                                               workspace, true);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(
    cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x, const void* input,
    cudnnTensorDescriptor_t y, const void* output, cudnnConvolutionDescriptor_t slide,
    cudnnConvolutionBwdFilterAlgo_t /*algorithm*/, void* workspace, std::size_t /*bytes*/,
    const void* beta, cudnnFilterDescriptor_t w, void* weights) {
  return Convolution{*x, *w, *y, *slide}.start(handle, {input, weights, output}, alpha, beta,
                                               workspace, false);
}
