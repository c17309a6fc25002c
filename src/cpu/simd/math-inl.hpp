// Transcendental functions on vectors, right over their whole range. Those that networks spend time
// in are written out, so that they inline; SLEEF has the others.
#if defined(GLIA_CPU_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GLIA_CPU_MATH_INL
#undef GLIA_CPU_MATH_INL
#else
#define GLIA_CPU_MATH_INL
#endif

#include "cpu/simd/vector-inl.hpp"

#include <cmath>
#include <limits>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace glia::cpu::HWY_NAMESPACE {

template <class T>
constexpr double by_precision(double for_float, double for_double) {
  return sizeof(T) == sizeof(float) ? for_float : for_double;
}

template <class T, class... Others>
HWY_NOINLINE Real<T> lane_by_lane(T (*function)(T, typename Others::Element...), Real<T> a,
                                  Others... b) {
  T lanes[2][Real<T>::lanes];
  a.store(lanes[0]);
  (b.store(lanes[1]), ...);
  for (std::int64_t i = 0; i < Real<T>::lanes; ++i) {
    lanes[0][i] = function(lanes[0][i], static_cast<typename Others::Element>(lanes[1][i])...);
  }
  return Real<T>::load(lanes[0]);
}

// GLIA_LIBRARY defines `name` for one precision. "sleef.h" hides the functions of a target that
// the whole file is not compiled for, so they are declared here. Clang would pass their
// vectors on the stack for the same reason, where SLEEF does not look, so it gets the C library's.
// Unlike the plain forms, the "finz" ones do not let one lane pick the method for all.
#undef GLIA_LIBRARY
#if ((HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2) && !HWY_COMPILER_CLANG) || \
    (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128)
#undef GLIA_SLEEF_float
#undef GLIA_SLEEF_double
#if HWY_TARGET == HWY_AVX3
#define GLIA_SLEEF_float(name, accuracy) Sleef_finz_##name##f16_##accuracy##avx512f
#define GLIA_SLEEF_double(name, accuracy) Sleef_finz_##name##d8_##accuracy##avx512f
#elif HWY_ARCH_ARM_A64
#define GLIA_SLEEF_float(name, accuracy) Sleef_finz_##name##f4_##accuracy##advsimd
#define GLIA_SLEEF_double(name, accuracy) Sleef_finz_##name##d2_##accuracy##advsimd
#else
#define GLIA_SLEEF_float(name, accuracy) Sleef_finz_##name##f8_##accuracy##avx2
#define GLIA_SLEEF_double(name, accuracy) Sleef_finz_##name##d4_##accuracy##avx2
#endif
template <class T>
using Raw = decltype(Real<T>().v.raw);
#define GLIA_LIBRARY(T, name, accuracy, unsafe, arity)                                         \
  extern "C" Raw<T> GLIA_SLEEF_##T(name, accuracy)(GLIA_EACH_##arity(Raw<T>, ));               \
  HWY_INLINE Real<T> name(GLIA_EACH_##arity(Real<T>, )) {                                      \
    using V = Real<T>;                                                                         \
    const V fast = decltype(a.v){GLIA_SLEEF_##T(name, accuracy)(GLIA_EACH_##arity(, .v.raw))}; \
    const auto is_unsafe = unsafe;                                                             \
    if (!any<T>(is_unsafe)) return fast;                                                       \
    return select(is_unsafe, lane_by_lane<T>(std::name, GLIA_EACH_##arity(, )), fast);         \
  }
#else
#define GLIA_LIBRARY(T, name, accuracy, unsafe, arity)        \
  HWY_INLINE Real<T> name(GLIA_EACH_##arity(Real<T>, )) {     \
    return lane_by_lane<T>(std::name, GLIA_EACH_##arity(, )); \
  }
#endif
#define GLIA_EACH_1(before, after) before a after
#define GLIA_EACH_2(before, after) before a after, before b after
#define GLIA_FUNCTION(...) GLIA_LIBRARY(float, __VA_ARGS__) GLIA_LIBRARY(double, __VA_ARGS__)

template <class T>
HWY_INLINE auto beyond(Real<T> a, double float_limit, double double_limit) {
  return Real<T>(by_precision<T>(float_limit, double_limit)) < abs(a);
}

template <class T>
HWY_INLINE auto never(Real<T> /*a*/) {
  return hn::FirstN(typename Real<T>::Tag(), 0);
}

// The third column is where SLEEF promises no accuracy, or needs denormals that a plan flushes.
// There the C library takes a lane over.
GLIA_FUNCTION(log, u10, never(a), 1)
GLIA_FUNCTION(log1p, u10, beyond(a, 1e38, 1e307), 1)
GLIA_FUNCTION(sin, u10, never(a), 1)
GLIA_FUNCTION(cos, u10, never(a), 1)
GLIA_FUNCTION(tan, u10, never(a), 1)
GLIA_FUNCTION(asin, u10, never(a), 1)
GLIA_FUNCTION(acos, u10, never(a), 1)
GLIA_FUNCTION(atan, u10, never(a), 1)
GLIA_FUNCTION(sinh, u10, beyond(a, 88, 709), 1)
GLIA_FUNCTION(cosh, u10, beyond(a, 88, 709), 1)
GLIA_FUNCTION(asinh, u10, beyond(a, 1e15, 1e145), 1)
GLIA_FUNCTION(acosh, u10, beyond(a, 1e15, 1e145), 1)
GLIA_FUNCTION(atanh, u10, never(a), 1)
GLIA_FUNCTION(erf, u10, never(a), 1)
GLIA_FUNCTION(erfc, u15, never(a), 1)
GLIA_FUNCTION(pow, u10, never(a), 2)
GLIA_FUNCTION(fmod, , beyond(a / b, 1e37, 1e299), 2)

/// For a function that is `a` near 0, where SLEEF's steps would pass through flushed denormals.
template <class T>
HWY_INLINE Real<T> linear_at_0(Real<T> a, Real<T> result) {
  return select(abs(a) < Real<T>(1e-20), a, result);
}

// NaN passes through these. Where one operand is NaN, x86 gives the second.

template <class T>
HWY_INLINE Real<T> at_least(Real<T> a, double low) {
  if constexpr (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3)
    return hn::Max(Real<T>(low).v, a.v);
  return select(a < Real<T>(low), Real<T>(low), a);
}

template <class T>
HWY_INLINE Real<T> at_most(Real<T> a, double high) {
  if constexpr (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3)
    return hn::Min(Real<T>(high).v, a.v);
  return select(Real<T>(high) < a, Real<T>(high), a);
}

template <class T>
HWY_INLINE Real<T> clamped(Real<T> a, double low, double high) {
  return at_most(at_least(a, low), high);
}

/// Adding this rounds a small number to a whole one, and leaves that in the lowest bits.
template <class T>
constexpr double rounder = by_precision<T>(0x1.8p23, 0x1.8p52);

/// For a whole `n` that gives a normal number.
template <class T>
HWY_INLINE Real<T> two_to_the(Real<T> n) {
  using Limits = std::numeric_limits<T>;
  const typename Real<T>::Tag tag;
  const Real<T> biased = n + Real<T>(rounder<T> + (Limits::max_exponent - 1));
  const auto bits = hn::BitCast(hn::RebindToUnsigned<decltype(tag)>(), biased.v);
  return hn::BitCast(tag, hn::ShiftLeft<Limits::digits - 1>(bits));
}

/// `exp(a)` as `2^exponent * (1 + rest)`.
template <class T>
struct Exponential {
  using V = Real<T>;

  HWY_INLINE explicit Exponential(V a) {
    exponent = multiply_add(a, V(std::numbers::log2e), V(rounder<T>)) - V(rounder<T>);
    // The first part of ln 2 is short, so that its multiples are exact.
    constexpr double head = by_precision<T>(0x1.63p-1, 0x1.62e42feep-1);
    constexpr double tail = static_cast<double>(std::numbers::ln2_v<long double> - head);
    const V r = multiply_add(exponent, V(-tail), multiply_add(exponent, V(-head), a));
    rest = multiply_add(r * r, series<2>(r, 0.5), r);
  }

  /// Taylor's series from term `n` on, to below the rounding error for |r| <= ln 2 / 2.
  template <int n>
  HWY_INLINE static V series(V r, double coefficient) {
    if constexpr (n == by_precision<T>(7, 13)) {
      return V(coefficient);
    } else {
      return multiply_add(r, series<n + 1>(r, coefficient / (n + 1)), V(coefficient));
    }
  }

  /// Scaling in two halves reaches the denormal numbers and infinity.
  HWY_INLINE V half_exponent() const {
    return multiply_add(exponent, V(0.5), V(rounder<T>)) - V(rounder<T>);
  }

  V exponent;
  V rest;
};

template <class T>
HWY_INLINE Real<T> exp(Real<T> a) {
  const Exponential<T> e(clamped(a, by_precision<T>(-110, -750), by_precision<T>(90, 715)));
  const Real<T> first = two_to_the(e.half_exponent());
  return multiply_add(first, e.rest, first) * two_to_the(e.exponent - e.half_exponent());
}

template <class T>
HWY_INLINE Real<T> expm1(Real<T> a) {
  const Exponential<T> e(clamped(a, -40, by_precision<T>(90, 715)));
  const Real<T> first = two_to_the(e.half_exponent());
  const Real<T> second = e.exponent - e.half_exponent();
  return multiply_add(first, e.rest, first - two_to_the(-second)) * two_to_the(second);
}

template <class T>
HWY_INLINE Real<T> tanh(Real<T> a) {
  using V = Real<T>;
  const Exponential<T> e(at_most(abs(a + a), 40));
  const V scale = two_to_the(e.exponent);
  const V above_one = multiply_add(scale, e.rest, scale - V(1));
  return copy_sign(above_one / (above_one + V(2)), a);
}

/// `exp` of a number that is not positive.
template <class T>
HWY_INLINE Real<T> decay(Real<T> a) {
  using V = Real<T>;
  const Exponential<T> e(at_least(a, by_precision<T>(-110, -750)));
  // It cannot overflow, so a fixed second factor reaches the denormal numbers.
  const V scale = two_to_the(e.exponent + V(64));
  return multiply_add(scale, e.rest, scale) * V(0x1p-64);
}

template <class T>
HWY_INLINE Real<T> sigmoid(Real<T> a) {
  using V = Real<T>;
  const V small = decay(-abs(a));
  return select(a < V(0), small, V(1)) / (V(1) + small);
}

template <class T>
HWY_INLINE Real<T> sigmoid_slope(Real<T> a) {
  using V = Real<T>;
  const V small = decay(-abs(a));
  return small / ((V(1) + small) * (V(1) + small));
}

template <class T>
HWY_INLINE Real<T> gaussian(Real<T> a) {
  return decay(Real<T>(-0.5) * a * a);
}

template <class T>
HWY_INLINE Real<T> normal_pdf(Real<T> a) {
  return gaussian(a) * Real<T>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
}

HWY_INLINE Real<double> normal_cdf(Real<double> a) {
  using V = Real<double>;
  return V(0.5) * erfc(a * V(-0.5 * std::numbers::sqrt2));
}

HWY_INLINE Real<float> normal_cdf(Real<float> a) {
  using V = Real<float>;
  // A minimax fit of the tail over the Gaussian, to a relative error of 1e-7 until it underflows.
  // It is a polynomial in 1 - t, which unlike t keeps its digits where the tail is largest.
  constexpr double coefficients[] = {-0.00909391206, 0.0759142478, -0.0421343889, -0.113354487,
                                     -0.00910894266, 0.506922392,  -0.776619906,  0.5};
  const V scaled = hn::Min((abs(a) * V(0.3125)).v, V(8).v);  // The Gaussian passes NaN on.
  const V t = V(1) / (scaled + V(1));
  V ratio(-0.00789625964);
#pragma GCC unroll 8
  for (const double coefficient : coefficients) {
    ratio = multiply_add(ratio, scaled * t, V(coefficient));
  }
  const V tail = ratio * t * gaussian(a);
  return select(a < V(0), tail, V(1) - tail);
}

template <class T>
Real<T> erfinv(Real<T> a) {
  using V = Real<T>;
  // Winitzki's estimate is within 0.2%, and each of Halley's steps triples the right digits.
  constexpr double shape = 0.147;
  const V size = abs(a);
  const V logarithm = log((V(1) - size) * (V(1) + size));
  const V middle = multiply_add(logarithm, V(0.5), V(2 / (std::numbers::pi * shape)));
  const V root_pi_by_two(0.5 / std::numbers::inv_sqrtpi);
  V y = select(size < V(0.1), size * root_pi_by_two,
               sqrt(sqrt(middle * middle - logarithm / V(shape)) - middle));
  for (int step = 0; step < by_precision<T>(2, 3); ++step) {
    const V miss = select(size < V(0.5), erf(y) - size, (V(1) - size) - erfc(y));
    const V newton = miss * root_pi_by_two * exp(y * y);
    y = y - newton / multiply_add(y, newton, V(1));
  }
  return copy_sign(select(size == V(1), V(INFINITY), y), a);
}

/// Whether `fmod`'s remainder has the wrong sign for rounding down.
template <class T>
HWY_INLINE auto opposes(Real<T> remainder, Real<T> divisor) {
  return remainder * copy_sign(Real<T>(1), divisor) < Real<T>(0);
}

template <class T>
HWY_INLINE Real<T> mod(Real<T> a, Real<T> b) {
  const Real<T> remainder = fmod(a, b);
  return select(opposes(remainder, b), remainder + b, remainder);
}

template <class T>
HWY_INLINE Real<T> floor_divide(Real<T> a, Real<T> b) {
  using V = Real<T>;
  const V remainder = fmod(a, b);
  const V quotient = round((a - remainder) / b) - select(opposes(remainder, b), V(1), V(0));
  return select(b == V(0), a / b, quotient);
}

}  // namespace glia::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
