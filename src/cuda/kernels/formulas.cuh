#pragma once

#include "elements.cuh"
#include "elementwise_table.hpp"

// The table's formulas, on single elements. `V` is float, double or `Index`.
namespace glia::device {

template <class V>
__device__ V select(bool condition, V a, V b) {
  return condition ? a : b;
}

__device__ inline int indicator(bool condition) { return condition ? 1 : 0; }

template <class V>
__device__ V abs(V a) {
  if constexpr (is_real<V>) {
    return fabs(a);
  } else {
    return a < 0 ? -a : a;
  }
}

/// To the even neighbour at a tie.
template <class V>
__device__ V round(V a) {
  return rint(a);
}

// NaN on either side wins.
template <class V>
__device__ V minimum(V a, V b) {
  return a != a || a <= b ? a : b;
}

template <class V>
__device__ V maximum(V a, V b) {
  return a != a || b <= a ? a : b;
}

/// Whether a remainder has the wrong sign for rounding down.
template <class V>
__device__ bool opposes(V remainder, V divisor) {
  return divisor < 0 ? remainder > 0 : remainder < 0;
}

template <class V>
__device__ V floor_divide(V a, V b) {
  if constexpr (is_real<V>) {
    const V remainder = fmod(a, b);
    return b == 0 ? a / b : round((a - remainder) / b) - indicator(opposes(remainder, b));
  } else {
    if (b == 0 || b == -1) return a * b;
    return a / b - indicator(opposes(a % b, b));
  }
}

template <class V>
__device__ V mod(V a, V b) {
  if constexpr (is_real<V>) {
    const V remainder = fmod(a, b);
    return opposes(remainder, b) ? remainder + b : remainder;
  } else {
    return b == 0 ? 0 : a - b * floor_divide(a, b);
  }
}

/// CUDA's functions are right near 0 as they are.
template <class V>
__device__ V linear_at_0(V /*a*/, V result) {
  return result;
}

template <class V>
__device__ V sigmoid(V a) {
  const V small = exp(-abs(a));
  return select(a < 0, small, V(1)) / (1 + small);
}

template <class V>
__device__ V sigmoid_slope(V a) {
  return sigmoid(a) * sigmoid(-a);
}

template <class V>
__device__ V normal_pdf(V a) {
  return exp(V(-0.5) * a * a) * V(0.3989422804014327);
}

template <class V>
__device__ V normal_cdf(V a) {
  return normcdf(a);
}

#define GLIA_FORMULA(name, arity, kind, formula, gradient)                     \
  template <class V>                                                           \
  __device__ V apply_##name(V a, V b = V(), V c = V(), V d = V(), V e = V()) { \
    return formula;                                                            \
  }
GLIA_ELEMENTWISE_PRIMITIVES(GLIA_FORMULA)
#undef GLIA_FORMULA

// The compiler would merge a product into the next operation's sum, and skip its rounding. Then
// fusion would change results, and `a * b - b * a` would not be 0.
template <>
__device__ inline float apply_multiply(float a, float b, float, float, float) {
  return __fmul_rn(a, b);
}
template <>
__device__ inline double apply_multiply(double a, double b, double, double, double) {
  return __dmul_rn(a, b);
}

}  // namespace glia::device
