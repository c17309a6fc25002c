#pragma once

#include "elements.cuh"

// Layer norm and RMS norm, with a warp for each row.
namespace glia::device {

/// What gives a row mean 0 and variance 1.
template <class T>
struct Unit {
  /// The second mean removes the first one's rounding, which a large offset would magnify.
  T rough, fine, scale;

  __device__ T centred(T x) const { return x - rough - fine; }
  __device__ T operator()(T x) const { return centred(x) * scale; }
};

template <class T>
struct NormRows {
  const T* values;
  const T* weight;
  Index rows, width;
  double eps;
  Index centres;

  /// This warp's.
  __device__ Index row() const { return thread_in_grid() / warp_threads; }

  /// Calls `body(position, column)` for this thread's share of the row.
  template <class Body>
  __device__ void each(Body body) const {
    const Index first = row() * width;
    for (int i = threadIdx.x % warp_threads; i < width; i += warp_threads) body(first + i, i);
  }

  template <class Term>
  __device__ T mean_of(Term term) const {
    T total = 0;
    each([&](Index position, int column) { total += term(position, column); });
    return sum_of_lanes<warp_threads>(total) / width;
  }

  __device__ Unit<T> unit() const {
    Unit<T> unit{};
    const auto centred = [&](Index i, int /*column*/) { return unit.centred(values[i]); };
    if (centres != 0) {
      unit.rough = mean_of(centred);
      unit.fine = mean_of(centred);
    }
    const auto spread_times = [&](T factor) {
      const auto square = [&](Index i, int column) {
        const T term = centred(i, column) * factor;
        return term * term;
      };
      return mean_of(square) + T(eps) * factor * factor;
    };
    // Squares that overflow or vanish are summed again, at another scale.
    const T spread = spread_times(1), far = sizeof(T) == sizeof(float) ? 0x1p84 : 0x1p600;
    const T factor = spread == infinity<T>()              ? 1 / far
                     : spread * far < 1 / sqrt(sqrt(far)) ? far
                                                          : 1;
    unit.scale = factor / sqrt(factor == 1 ? spread : spread_times(factor));
    return unit;
  }
};

template <class T>
struct Normalize {
  NormRows<T> x;
  const T* bias;
  T* y;

  __device__ void run() const {
    if (x.row() >= x.rows) return;
    const Unit<T> unit = x.unit();
    x.each(
        [&](Index i, int column) { y[i] = unit(x.values[i]) * x.weight[column] + bias[column]; });
  }
};

template <class T>
struct NormalizeBackward {
  NormRows<T> x;
  const T* gradient;
  T* by_x;
  /// Kept for `NormTerms`.
  Unit<T>* units;

  __device__ void run() const {
    if (x.row() >= x.rows) return;
    const Unit<T> unit = x.unit();
    if (threadIdx.x % warp_threads == 0) units[x.row()] = unit;
    const auto by_unit = [&](Index i, int column) { return gradient[i] * x.weight[column]; };
    const T shift = x.centres != 0 ? x.mean_of(by_unit) : 0;
    const T slope =
        x.mean_of([&](Index i, int column) { return by_unit(i, column) * unit(x.values[i]); });
    x.each([&](Index i, int column) {
      by_x[i] = (by_unit(i, column) - shift - unit(x.values[i]) * slope) * unit.scale;
    });
  }
};

/// The source of [rows, 2, width], whose sums are the gradients of the weight and of the bias.
template <class T>
struct NormTerms {
  const T* values;
  const T* gradient;
  const Unit<T>* units;
  Index width;

  __device__ T operator()(Index position) const {
    const Index line = position / width, row = line / 2, i = position - (line - row) * width;
    return line % 2 == 0 ? gradient[i] * units[row](values[i]) : gradient[i];
  }
};

/// Two vectors as one operand.
template <class T>
struct Joined {
  T* first;
  T* second;
  Index width;

  __device__ T& operator()(Index i) const { return i < width ? first[i] : second[i - width]; }
};

}  // namespace glia::device
