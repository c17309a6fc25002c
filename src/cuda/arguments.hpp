#pragma once

#include "core/layout.hpp"
#include "ops/windows.hpp"

#include <optional>
#include <vector>

// From Glia's layouts to what cuBLASLt and cuDNN are told. None of this needs a GPU.
namespace glia::cuda {

/// What the libraries' fastest kernels need of a pointer.
constexpr std::uintptr_t wide_alignment = 16;

/// Matrices as they are stored, with `leading` elements from one column to the next.
struct ColumnMajor {
  std::int64_t rows, columns, leading, batch_stride;
  /// Whether the product takes them transposed.
  bool is_transposed;
};

/// For `result = first * second`, all column-major.
struct GemmArguments {
  ColumnMajor first, second, result;
  std::int32_t batch;
  DType factor_dtype = DType::float32;
  DType result_dtype = DType::float32;
  bool allows_tf32 = false;
  /// To each of the result's columns.
  bool adds_bias = false;
};

/// The transposes of [batch..., rows, columns], unless the strides are beyond cuBLASLt.
std::optional<ColumnMajor> transposes_of(const Layout& matrices);

/// For the row-major `a @ b`, which read by columns is `b`'s transpose times `a`'s. So `first` is
/// in `b`'s memory. Both must have their `transposes_of`, and no size may be 0.
GemmArguments gemm_arguments(const Layout& a, const Layout& b);

/// Sizes are listed as [batch or outputs, channels, space...], but the channels are last in memory.
struct ConvolutionArguments {
  std::vector<int> x, w, y;
  std::vector<int> padding, strides, dilations;
  DType dtype = DType::float32;
  bool allows_tf32 = false;
};

/// None if the padding differs between the ends of an axis or is negative, or if an array is empty
/// or has more than 2^31 elements.
std::optional<ConvolutionArguments> convolution_arguments(const ir::Windows& windows,
                                                          std::int64_t batch, std::int64_t channels,
                                                          std::int64_t outputs);

}  // namespace glia::cuda
