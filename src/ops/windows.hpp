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

/// The attributes of two products with patches, which are never stored. Their operands have any
/// strides.
/// - `convolve` takes x [batch, points, channels] and w [outputs, taps, channels] to
///   [batch, places, outputs];
/// - `convolve_weights` takes the transposed gradient [outputs, batch * places] and x to that of w,
///   as [outputs, taps * channels].
struct Convolution {
  Windows windows;
  Precision precision;

  friend bool operator==(const Convolution&, const Convolution&) = default;
};

/// The attributes of two convolutions in which each channel keeps to itself. Their operands have
/// any strides.
/// - `depthwise` takes x [batch, points, channels] and w [taps, channels] to
///   [batch, places, channels], or as its own adjoint from the places to the points;
/// - `depthwise_weights` takes the gradient [batch, places, channels] and x to that of w.
struct Depthwise {
  Windows windows;
  bool is_adjoint = false;

  friend bool operator==(const Depthwise&, const Depthwise&) = default;
};

/// Windows whose places are the points of `windows`, with the taps flipped. They give the adjoint,
/// once the old places are spread out by the strides.
Windows reversed(Windows windows);

// These take any layout and any floating-point dtype.
Tensor patches(const Tensor& x, const Windows& windows);
Tensor fold(const Tensor& x, const Windows& windows);
Tensor max_pool(const Tensor& x, const Windows& windows);
Tensor convolve(const Tensor& x, const Tensor& w, const Windows& windows);
Tensor depthwise(const Tensor& x, const Tensor& w, const Depthwise& settings);
/// [batch, places, channels]
Tensor window_sums(const Tensor& x, const Windows& windows);
/// The adjoint of `convolve` in x: from [batch, places, outputs] to [batch, points, channels].
Tensor convolve_adjoint(const Tensor& y, const Tensor& w, const Windows& windows);

}  // namespace glia::ir
