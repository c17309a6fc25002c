#pragma once

#include "core/private_api.hpp"
#include "ir/primitive.hpp"

namespace glia::ir {

/// The attributes of `fourier`. It takes the real and perhaps the imaginary part of signals, as
/// [outer, given, inner] with any strides, and gives those of
///
///     y[k] = scale * sum(x[j] * exp(-2 pi i j k / length))
///
/// as [outer, kept, inner]. Neither `given` nor `kept` is more than `length`.
struct Fourier {
  std::int64_t length;
  std::int64_t kept;
  /// Whether the exponent is positive.
  bool is_inverse = false;
  /// Whether it gives the real part alone. The imaginary parts at 0 and `length / 2` have no share
  /// in that, so even NaN is ignored there, unless `given` goes beyond half the length.
  bool gives_real = false;
  double scale = 1;

  friend bool operator==(const Fourier&, const Fourier&) = default;
};

/// That primitive along an axis of one or two parts, in float32 or float64. The results lie in
/// memory as the first part does.
Tensors fourier_along(std::int64_t axis, Tensors parts, const Fourier& settings);

/// How the kernels of all back ends go about it: in passes of small transforms, or, if the length
/// has a large prime factor, as Bluestein's convolution, which takes such passes there and back.
struct GLIA_PRIVATE_API FourierPasses {
  static constexpr std::int64_t largest_radix = 127;

  FourierPasses(std::int64_t length, std::int64_t given, std::int64_t kept);

  bool convolves = false;
  /// The length that the passes transform, and its factors: 2, 4, 8 or odd ones.
  std::int64_t size;
  Shape radices;
};

}  // namespace glia::ir
