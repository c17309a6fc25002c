#pragma once

#include "elements.cuh"

// The steps of a Fourier transform. Each thread makes one complex number.
namespace glia::device {

template <class T>
struct Complex {
  T real, imag;

  __device__ Complex operator+(Complex z) const { return {real + z.real, imag + z.imag}; }
  __device__ Complex operator*(Complex z) const {
    return {real * z.real - imag * z.imag, real * z.imag + imag * z.real};
  }
};

struct SignalPoint {
  Index outer, point, inner;
};

/// The parts of [outer, points, inner]. Further points, and a part that it lacks, read as 0.
template <class T>
struct Signals {
  struct Part {
    T* data;
    Index outer_stride, point_stride, inner_stride;

    __device__ T& operator[](SignalPoint at) const {
      return data[at.outer * outer_stride + at.point * point_stride + at.inner * inner_stride];
    }
  };

  Index parts, points, inner;
  /// Unless this is 0, the point 0 and that at half of it read as real.
  Index real_ends;
  Part real, imag;

  __device__ SignalPoint at(Index position) const {
    return {position / inner / points, position / inner % points, position % inner};
  }
  __device__ Complex<T> get(SignalPoint at) const {
    if (at.point >= points) return {0, 0};
    const bool is_end = real_ends != 0 && (at.point == 0 || 2 * at.point == real_ends);
    return {real[at], parts == 2 && !is_end ? imag[at] : T(0)};
  }
  __device__ void set(SignalPoint at, Complex<T> z) const {
    real[at] = z.real;
    if (parts == 2) imag[at] = z.imag;
  }
};

/// `exp(2 pi i sign j / period)`, or the same of `j^2`. From `wrap` on, `j` counts from the end.
template <class T>
struct Waves {
  Signals<T> to;
  Index period, sign, squares, wrap;

  __device__ void operator()(Index position) const {
    const Index j = position < wrap ? position : to.points - position;
    Index step = (squares != 0 ? j * j : j) % period;
    if (2 * step > period) step -= period;
    const double angle = 6.283185307179586 * (sign * step) / period;
    to.set({0, position, 0}, {T(cos(angle)), 2 * step == period ? T(0) : T(sin(angle))});
  }
};

/// One pass of Stockham's algorithm. `stride` is the product of the earlier radices.
template <class T>
struct FourierPass {
  Signals<T> to, from, roots;
  Index radix, stride, conjugates;
  double scale;

  __device__ void operator()(Index position) const {
    const SignalPoint at = to.at(position);
    const Index size = roots.points, step = size / radix;
    const Index j = at.point / stride % radix, start = at.point / stride / radix * stride;
    Complex<T> total{0, 0};
    for (Index k = 0, power = j * start; k < radix; ++k) {
      Complex<T> root = roots.get({0, power, 0});
      if (conjugates != 0) root.imag = -root.imag;
      total = total + root * from.get({at.outer, start + at.point % stride + k * step, at.inner});
      power += j * step;
      if (power >= size) power -= size;
    }
    to.set(at, {total.real * T(scale), total.imag * T(scale)});
  }
};

/// Each point times its factor.
template <class T>
struct TimesFactors {
  Signals<T> to, from, factors;

  __device__ void operator()(Index position) const {
    const SignalPoint at = to.at(position);
    to.set(at, from.get(at) * factors.get({0, at.point, 0}));
  }
};

}  // namespace glia::device
