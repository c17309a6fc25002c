#pragma once

#include <glia/context.hpp>
#include <glia/tensor.hpp>

#include <cstdint>
#include <vector>

namespace glia::ir {

/// How a window slides along one axis. Points beyond the ends are padding.
struct Slide {
  std::int64_t size;
  std::int64_t taps;
  std::int64_t stride;
  std::int64_t dilation;
  std::int64_t before;
  std::int64_t places;

  std::int64_t point(std::int64_t place, std::int64_t tap) const {
    return place * stride + tap * dilation - before;
  }
  friend bool operator==(const Slide&, const Slide&) = default;
};

/// The attributes of four primitives, whose operands are row-major with the channels last:
/// - `patches` takes [batch, points, channels] to [batch, places, taps, channels], padded with 0;
/// - `fold` is its adjoint;
/// - `max_pool` gives each window's maximum and that one's tap, both [batch, places, channels];
/// - `unpool` takes values and taps of that shape, and adds each value to its tap's point.
struct Windows {
  /// One to three.
  std::vector<Slide> axes;

  Shape each(std::int64_t Slide::*field) const {
    Shape values;
    for (const Slide& axis : axes) values.push_back(axis.*field);
    return values;
  }
  std::int64_t points() const { return each(&Slide::size).numel(); }
  std::int64_t places() const { return each(&Slide::places).numel(); }
  std::int64_t taps() const { return each(&Slide::taps).numel(); }
  friend bool operator==(const Windows&, const Windows&) = default;
};

/// The attributes of two products with patches, which are never stored:
/// - `convolve` takes x [batch, points, channels] and w [outputs, taps * channels] to
///   [batch, places, outputs];
/// - `convolve_weights` takes the transposed gradient [outputs, batch * places] and x to that of w.
struct Convolution {
  Windows windows;
  Precision precision;

  friend bool operator==(const Convolution&, const Convolution&) = default;
};

// These take any layout and any floating-point dtype.
Tensor patches(const Tensor& x, const Windows& windows);
Tensor fold(const Tensor& x, const Windows& windows);
Tensor max_pool(const Tensor& x, const Windows& windows);
Tensor convolve(const Tensor& x, const Tensor& w, const Windows& windows);
/// The adjoint of `convolve` in x: from [batch, places, outputs] to [batch, points, channels].
Tensor convolve_adjoint(const Tensor& y, const Tensor& w, const Windows& windows);

}  // namespace glia::ir
