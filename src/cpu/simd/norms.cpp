// Layer norm and RMS norm of one row, in a few passes through the first-level cache.
#include "cpu/routines.hpp"
#include "cpu/simd/targets.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/norms.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace glia::cpu::HWY_NAMESPACE {

/// The mean of `term(i)`, which gives the vector that starts at `i`.
template <class T, class Term>
HWY_INLINE Real<T> mean_of(std::int64_t width, Term term) {
  using V = Real<T>;
  V even;
  V odd;
  std::int64_t i = 0;
  for (; i + 2 * V::lanes <= width; i += 2 * V::lanes) {
    even = even + term(i);
    odd = odd + term(i + V::lanes);
  }
  if (i + V::lanes <= width) even = even + term(i);
  if (width % V::lanes != 0) odd = odd + last_lanes(width % V::lanes, term(width - V::lanes));
  return sum_of_lanes(even + odd) / V(static_cast<double>(width));
}

/// For a row whose squares may overflow or vanish.
template <class T>
HWY_NOINLINE T scale_of_extreme(const typename Norms<T>::Row& row, T rough, T fine) {
  double length = 0;
  for (std::int64_t i = 0; i < row.width; ++i) length = std::hypot(length, row.x[i] - rough - fine);
  return static_cast<T>(1 / std::hypot(length / std::sqrt(row.width), std::sqrt(row.eps)));
}

/// The row with mean 0 and variance 1.
template <class T>
struct Unit {
  using V = Real<T>;

  HWY_INLINE explicit Unit(const typename Norms<T>::Row& row) : x(row.x) {
    if (row.centres) {
      // The second mean removes the first one's rounding, which a large offset would magnify.
      rough = mean_of<T>(row.width, [&](std::int64_t i) HWY_ATTR { return centred(i); });
      fine = mean_of<T>(row.width, [&](std::int64_t i) HWY_ATTR { return centred(i); });
    }
    const V spread = V(row.eps) + mean_of<T>(row.width, [&](std::int64_t i) HWY_ATTR {
                       return centred(i) * centred(i);
                     });
    const T size = hn::GetLane(spread.v);
    scale = size > 0x1p-100 && size < 0x1p100
                ? V(1) / sqrt(spread)
                : V(scale_of_extreme<T>(row, hn::GetLane(rough.v), hn::GetLane(fine.v)));
  }
  HWY_INLINE V centred(std::int64_t i) const { return V::load(x + i) - rough - fine; }
  HWY_INLINE V operator[](std::int64_t i) const { return centred(i) * scale; }

  const T* x;
  V rough{0.0};
  V fine{0.0};
  V scale{0.0};
};

template <class T>
void normalize(const typename Norms<T>::Row& row, const T* bias, T* y) {
  using V = Real<T>;
  const Unit<T> unit(row);
  const T* const weight = row.weight;
  for (std::int64_t next = 0, width = row.width; next < width; next += V::lanes) {
    const std::int64_t i = std::min(next, width - V::lanes);
    multiply_add(unit[i], V::load(weight + i), V::load(bias + i)).store(y + i);
  }
}

template <class T>
void normalize_backward(const typename Norms<T>::Row& row, const T* gradient, T* by_x, T* by_weight,
                        T* by_bias) {
  using V = Real<T>;
  const Unit<T> unit(row);
  const std::int64_t width = row.width;
  const auto by_unit = [gradient, weight = row.weight](std::int64_t i)
                           HWY_ATTR { return V::load(gradient + i) * V::load(weight + i); };
  const V shift = row.centres ? mean_of<T>(width, by_unit) : V();
  const V slope = mean_of<T>(width, [&](std::int64_t i) HWY_ATTR { return by_unit(i) * unit[i]; });
  for (std::int64_t next = 0; next < width; next += V::lanes) {
    const std::int64_t i = std::min(next, width - V::lanes);
    const V normal = unit[i];
    V term = V::load(gradient + i);
    V weighted = term * normal;
    ((by_unit(i) - shift - normal * slope) * unit.scale).store(by_x + i);
    if (i < next) {
      term = last_lanes(width - next, term);
      weighted = last_lanes(width - next, weighted);
    }
    (V::load(by_weight + i) + weighted).store(by_weight + i);
    (V::load(by_bias + i) + term).store(by_bias + i);
  }
}

template <class T>
Norms<T> find_norms() {
  return {normalize<T>, normalize_backward<T>};
}

}  // namespace glia::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glia::cpu {

template <class T>
Norms<T> norms_for() {
  return GLIA_DISPATCH(find_norms<T>)();
}
template Norms<float> norms_for();
template Norms<double> norms_for();

}  // namespace glia::cpu
#endif
