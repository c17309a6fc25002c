// The loops that follow the links between points and places.
#include "cpu/links.hpp"
#include "cpu/simd/targets.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/windows.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace glia::cpu::HWY_NAMESPACE {

using Link = Links::Link;

/// Copies `count` elements of each row, or zeros. Runs are too short for calls of memcpy to pay, so
/// they go in the largest pieces that fit, of which the last overlaps the one before.
template <bool zeros, class T, std::int64_t piece = Real<T>::lanes>
HWY_INLINE void copy_runs(Matrix<T> to, Matrix<const T> from, std::int64_t rows,
                          std::int64_t count) {
  if constexpr (piece > 1) {
    if (count < piece) return copy_runs<zeros, T, piece / 2>(to, from, rows, count);
  }
  const hn::CappedTag<T, piece> tag;
  const std::int64_t last = count - piece;
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto copy = [&](std::int64_t i) HWY_ATTR {
      hn::StoreU(zeros ? hn::Zero(tag) : hn::LoadU(tag, &from(row, 0) + i), tag, &to(row, 0) + i);
    };
    for (std::int64_t i = 0; i < last; i += piece) copy(i);
    copy(last);
  }
}

template <class T>
HWY_FLATTEN void unfold(const Links& links, Matrix<T> to, const T* x, Range places, Range columns) {
  const std::int64_t channels = links.channels;
  links.walk(places, [&](const Link& link) HWY_ATTR {
    const std::int64_t first = std::max(link.tap * channels, columns.begin);
    const std::int64_t last = std::min((link.tap + link.taps) * channels, columns.end);
    if (first >= last) return;
    const Matrix<T> target = to.from(link.item - places.begin, first - columns.begin);
    if (link.is_padding) return copy_runs<true, T>(target, {}, link.count, last - first);
    copy_runs<false, T>(
        target, {x + ((link.other - link.tap) * channels + first), links.other_step * channels},
        link.count, last - first);
  });
}

template <class T>
HWY_FLATTEN void fold(const Links& links, T* to, const T* patches, Range points) {
  const std::int64_t channels = links.channels;
  std::fill_n(to, points.size() * channels, 0);
  links.walk(points, [&](const Link& link) HWY_ATTR {
    for (std::int64_t n = 0; n < link.count; ++n) {
      T* const total = to + (link.item + n * links.item_step - points.begin) * channels;
      const T* const term = patches + ((link.other + n) * links.taps + link.tap) * channels;
#pragma omp simd
      for (std::int64_t i = 0; i < channels; ++i) total[i] += term[i];
    }
  });
}

template <class T>
HWY_FLATTEN void max_pool(const Links& links, T* maxima, std::int32_t* winners, const T* x,
                          Range places) {
  const std::int64_t channels = links.channels;
  links.walk(places, [&](const Link& link) HWY_ATTR {
    const Matrix<T> best{maxima + link.item * channels, channels};
    const Matrix<const T> values{x + link.other * channels, links.other_step * channels};
    std::int32_t* taps = winners + link.item * channels;
    const auto tap = static_cast<std::int32_t>(link.tap);
    if (link.is_first) {
      copy_runs<false>(best, values, link.count, channels);
#pragma omp simd
      for (std::int64_t i = 0; i < link.count * channels; ++i) taps[i] = tap;
      return;
    }
    for (std::int64_t n = 0; n < link.count; ++n, taps += channels) {
#pragma omp simd
      for (std::int64_t i = 0; i < channels; ++i) {
        const T value = values(n, i);
        const T old = best(n, i);
        const std::int32_t old_tap = taps[i];
        const bool wins = (value > old) | (value != value);  // NOLINT(misc-redundant-expression)
        best(n, i) = wins ? value : old;
        taps[i] = old_tap + ((tap - old_tap) & -static_cast<std::int32_t>(wins));
      }
    }
  });
}

template <class T>
HWY_FLATTEN void unpool(const Links& links, T* to, const T* values, const std::int32_t* winners,
                        Range points) {
  const std::int64_t channels = links.channels;
  std::fill_n(to, points.size() * channels, 0);
  links.walk(points, [&](const Link& link) HWY_ATTR {
    const auto tap = static_cast<std::int32_t>(link.tap);
    for (std::int64_t n = 0; n < link.count; ++n) {
      T* const total = to + (link.item + n * links.item_step - points.begin) * channels;
      const T* const terms = values + (link.other + n) * channels;
      const std::int32_t* const taps = winners + (link.other + n) * channels;
#pragma omp simd
      for (std::int64_t i = 0; i < channels; ++i) {
        const T term = terms[i];
        total[i] += taps[i] == tap ? term : T{};
      }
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
