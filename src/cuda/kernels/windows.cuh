#pragma once

#include "elements.cuh"

// See "ops/windows.hpp" for the primitives.
namespace glia::device {

struct Slide {
  Index size, taps, stride, dilation, before, places;

  /// -1 for padding.
  __device__ Index point(Index place, Index tap) const {
    const Index at = place * stride + tap * dilation - before;
    return at >= 0 && at < size ? at : -1;
  }
  /// -1 if no window has the point under this tap.
  __device__ Index place(Index point, Index tap) const {
    const Index start = point + before - tap * dilation;
    return start >= 0 && start % stride == 0 && start / stride < places ? start / stride : -1;
  }
};

/// Always in three axes. Rows are counted through the whole batch.
struct Windows {
  Slide z, y, x;
  Index channels;

  __device__ Index taps() const { return z.taps * y.taps * x.taps; }

  /// Calls `visit(tap, point)` for each tap of a place that is not on padding.
  template <class Visit>
  __device__ void each_point(Index place, Visit visit) const {
    const Index line = place / x.places, plane = line / y.places, sample = plane / z.places;
    for (Index i = 0; i < z.taps; ++i) {
      const Index at_z = z.point(plane - sample * z.places, i);
      for (Index j = 0; j < y.taps && at_z >= 0; ++j) {
        const Index at_y = y.point(line - plane * y.places, j);
        for (Index k = 0; k < x.taps && at_y >= 0; ++k) {
          const Index at_x = x.point(place - line * x.places, k);
          if (at_x < 0) continue;
          visit((i * y.taps + j) * x.taps + k,
                ((sample * z.size + at_z) * y.size + at_y) * x.size + at_x);
        }
      }
    }
  }

  /// Calls `visit(tap, place)` for each window that a point is in.
  template <class Visit>
  __device__ void each_place(Index point, Visit visit) const {
    const Index line = point / x.size, plane = line / y.size, sample = plane / z.size;
    for (Index i = 0; i < z.taps; ++i) {
      const Index at_z = z.place(plane - sample * z.size, i);
      for (Index j = 0; j < y.taps && at_z >= 0; ++j) {
        const Index at_y = y.place(line - plane * y.size, j);
        for (Index k = 0; k < x.taps && at_y >= 0; ++k) {
          const Index at_x = x.place(point - line * x.size, k);
          if (at_x < 0) continue;
          visit((i * y.taps + j) * x.taps + k,
                ((sample * z.places + at_z) * y.places + at_y) * x.places + at_x);
        }
      }
    }
  }
};

template <class T>
struct Patches {
  Windows windows;
  const T* values;

  __device__ T operator()(Index position) const {
    const auto& [z, y, x, channels] = windows;
    const Index entry = position / channels, tap = entry % windows.taps();
    const Index place = entry / windows.taps(), line = place / x.places, plane = line / y.places;
    const Index at_z = z.point(plane % z.places, tap / x.taps / y.taps);
    const Index at_y = y.point(line % y.places, tap / x.taps % y.taps);
    const Index at_x = x.point(place % x.places, tap % x.taps);
    if (at_z < 0 || at_y < 0 || at_x < 0) return 0;
    const Index point = ((plane / z.places * z.size + at_z) * y.size + at_y) * x.size + at_x;
    return values[point * channels + position % channels];
  }
};

/// Each patch times the gradient of its place.
template <class T>
struct WeightedPatches {
  Patches<T> patches;
  const T* gradient;

  __device__ T operator()(Index position) const {
    const Index channels = patches.windows.channels;
    const Index place = position / channels / patches.windows.taps();
    return patches(position) * gradient[place * channels + position % channels];
  }
};

template <class T>
struct Depthwise {
  Windows windows;
  const T* values;
  const T* weights;
  Index is_adjoint;

  __device__ T operator()(Index position) const {
    const Index channels = windows.channels, channel = position % channels;
    T total = 0;
    const auto add = [&](Index tap, Index row) {
      total += values[row * channels + channel] * weights[tap * channels + channel];
    };
    if (is_adjoint != 0) {
      windows.each_place(position / channels, add);
    } else {
      windows.each_point(position / channels, add);
    }
    return total;
  }
};

template <class T>
struct Fold {
  Windows windows;
  const T* patches;

  __device__ T operator()(Index position) const {
    const Index channels = windows.channels, channel = position % channels;
    T total = 0;
    windows.each_place(position / channels, [&](Index tap, Index place) {
      total += patches[(place * windows.taps() + tap) * channels + channel];
    });
    return total;
  }
};

template <class T>
struct MaxPool {
  Windows windows;
  const T* values;
  T* maxima;
  int* winners;

  __device__ void operator()(Index position) const {
    const Index channels = windows.channels, channel = position % channels;
    T best = -infinity<T>();
    int winner = -1;
    windows.each_point(position / channels, [&](Index tap, Index point) {
      const T value = values[point * channels + channel];
      if (winner >= 0 && !(value > best) && value == value) return;
      best = value;
      winner = tap;
    });
    maxima[position] = best;
    winners[position] = winner;
  }
};

template <class T>
struct Unpool {
  Windows windows;
  const T* values;
  const int* winners;

  __device__ T operator()(Index position) const {
    const Index channels = windows.channels, channel = position % channels;
    T total = 0;
    windows.each_place(position / channels, [&](Index tap, Index place) {
      if (winners[place * channels + channel] == tap) total += values[place * channels + channel];
    });
    return total;
  }
};

}  // namespace glia::device
