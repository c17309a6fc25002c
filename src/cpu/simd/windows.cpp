// The loops that follow the links between points and places.
#include "cpu/links.hpp"
#include "cpu/simd/targets.hpp"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/windows.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace glia::cpu::HWY_NAMESPACE {

using Link = Links::Link;

// Runs of channels are too short for calls of memcpy and memset to pay.

template <class T>
HWY_INLINE void copy_run(T* to, const T* from, std::int64_t count) {
  using V = Real<T>;
  if (count < V::lanes) {
#pragma GCC unroll 16
    for (std::int64_t i = 0; i < V::lanes - 1; ++i) {
      if (i >= count) return;
      to[i] = from[i];
    }
    return;
  }
  const std::int64_t last = count - V::lanes;
  for (std::int64_t i = 0; i < last; i += V::lanes) V::load(from + i).store(to + i);
  V::load(from + last).store(to + last);
}

template <class T>
HWY_FLATTEN void unfold(const Links& links, Matrix<T> to, const T* x, Range places, Range columns) {
  const std::int64_t channels = links.channels;
  T* row = nullptr;
  links.walk(
      places,
      [&](std::int64_t place, bool is_padded) HWY_ATTR {
        row = &to(place - places.begin, 0);
        if (is_padded) std::fill_n(row, columns.size(), 0);
      },
      [&](std::int64_t, const Link& link) HWY_ATTR {
        const std::int64_t first = std::max(link.tap * channels, columns.begin);
        const std::int64_t last = std::min((link.tap + link.taps) * channels, columns.end);
        if (first >= last) return;
        copy_run(row + (first - columns.begin), x + ((link.other - link.tap) * channels + first),
                 last - first);
      });
}

template <class T>
HWY_FLATTEN void fold(const Links& links, T* to, const T* patches, Range points) {
  const std::int64_t channels = links.channels;
  std::fill_n(to, points.size() * channels, 0);
  links.walk(
      points, [](std::int64_t, bool) {},
      [=, taps = links.taps](std::int64_t point, const Link& link) HWY_ATTR {
        T* const total = to + (point - points.begin) * channels;
        const T* const term = patches + (link.other * taps + link.tap) * channels;
#pragma omp simd
        for (std::int64_t i = 0; i < channels; ++i) total[i] += term[i];
      });
}

template <class T>
HWY_FLATTEN void max_pool(const Links& links, T* maxima, std::int32_t* winners, const T* x,
                          Range places) {
  const std::int64_t channels = links.channels;
  bool is_first = true;
  links.walk(
      places, [&](std::int64_t, bool) { is_first = true; },
      [=, &is_first](std::int64_t place, const Link& link) HWY_ATTR {
        T* const best = maxima + place * channels;
        std::int32_t* const taps = winners + place * channels;
        const T* const values = x + link.other * channels;
        const auto tap = static_cast<std::int32_t>(link.tap);
        if (std::exchange(is_first, false)) {
          copy_run(best, values, channels);
#pragma omp simd
          for (std::int64_t i = 0; i < channels; ++i) taps[i] = tap;
          return;
        }
#pragma omp simd
        for (std::int64_t i = 0; i < channels; ++i) {
          const T value = values[i];
          const T old = best[i];
          const std::int32_t old_tap = taps[i];
          const bool wins = (value > old) | (value != value);  // NOLINT(misc-redundant-expression)
          best[i] = wins ? value : old;
          taps[i] = old_tap + ((tap - old_tap) & -static_cast<std::int32_t>(wins));
        }
      });
}

template <class T>
HWY_FLATTEN void unpool(const Links& links, T* to, const T* values, const std::int32_t* winners,
                        Range points) {
  const std::int64_t channels = links.channels;
  std::fill_n(to, points.size() * channels, 0);
  links.walk(
      points, [](std::int64_t, bool) {},
      [=](std::int64_t point, const Link& link) HWY_ATTR {
        T* const total = to + (point - points.begin) * channels;
        const T* const terms = values + link.other * channels;
        const std::int32_t* const taps = winners + link.other * channels;
        const auto tap = static_cast<std::int32_t>(link.tap);
#pragma omp simd
        for (std::int64_t i = 0; i < channels; ++i) {
          const T term = terms[i];
          total[i] += taps[i] == tap ? term : T{};
        }
      });
}

template <class T>
WindowLoops<T> find_window_loops() {
  return {unfold<T>, fold<T>, max_pool<T>, unpool<T>};
}

}  // namespace glia::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glia::cpu {

template <class T>
WindowLoops<T> window_loops_for() {
  return GLIA_DISPATCH(find_window_loops<T>)();
}
template WindowLoops<float> window_loops_for();
template WindowLoops<double> window_loops_for();

}  // namespace glia::cpu
#endif
