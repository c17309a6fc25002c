// The loops that combine the entries of a row: reductions and attention's softmax.
#if !defined(__clang__) && !defined(GLIA_SANITIZE)
// GCC interleaves independent chains of instructions only if it is asked to.
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif

#include "cpu/combine.hpp"
#include "cpu/routines.hpp"
#include "cpu/simd/targets.hpp"
#include "ir/primitive.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/folds.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace glia::cpu::HWY_NAMESPACE {

template <ir::Op op, class V>
HWY_INLINE V combine_lanes(V a, V b) {
  if constexpr (op == ir::Op::add) return a + b;
  if constexpr (op == ir::Op::multiply) return a * b;
  return op == ir::Op::minimum ? minimum(a, b) : maximum(a, b);
}

template <ir::Op op, class T>
void fold_into_rows(Total<T>* totals, Matrix<const T> values, std::int64_t rows,
                    std::int64_t columns) {
  using V = Vector<T>;
  constexpr Combine<op> combine;
  for (std::int64_t row = 0; row < rows; ++row) {
    const T* const x = &values(row, 0);
    Total<T> total = totals[row];
    std::int64_t i = 0;
    if (columns >= 2 * V::lanes) {
      V even = V::load(x);
      V odd = V::load(x + V::lanes);
      for (i = 2 * V::lanes; i + 2 * V::lanes <= columns; i += 2 * V::lanes) {
        even = combine_lanes<op>(even, V::load(x + i));
        odd = combine_lanes<op>(odd, V::load(x + i + V::lanes));
      }
      total = combine(total, Total<T>{across_lanes(combine_lanes<op>(even, odd), combine)});
    }
    for (; i < columns; ++i) total = combine(total, Total<T>{x[i]});
    totals[row] = total;
  }
}

template <ir::Op op, class T>
void fold_into_columns(Total<T>* totals, Matrix<const T> values, std::int64_t rows,
                       std::int64_t columns) {
  constexpr Combine<op> combine;
  using V = Vector<T>;
  // Widening costs more than combining, and so few terms are summed well enough in `T`.
  constexpr std::int64_t band = 16;
  for (std::int64_t first = 0; first < rows; first += band) {
    const std::int64_t last = std::min(first + band, rows);
    std::int64_t i = 0;
    for (; i + 2 * V::lanes <= columns; i += 2 * V::lanes) {
      const T* x = &values(first, 0) + i;
      V low = V::load(x), high = V::load(x + V::lanes);
      for (std::int64_t row = first + 1; row < last; ++row) {
        x += values.row_stride;
        low = combine_lanes<op>(low, V::load(x));
        high = combine_lanes<op>(high, V::load(x + V::lanes));
      }
      T lanes[2 * V::lanes];
      low.store(lanes);
      high.store(lanes + V::lanes);
#pragma omp simd
      for (std::int64_t j = 0; j < 2 * V::lanes; ++j)
        totals[i + j] = combine(totals[i + j], Total<T>{lanes[j]});
    }
    for (std::int64_t row = first; row < last && i < columns; ++row) {
      const T* const x = &values(row, 0);
#pragma omp simd
      for (std::int64_t j = i; j < columns; ++j) totals[j] = combine(totals[j], Total<T>{x[j]});
    }
  }
}

template <ir::Op op, class T>
Folds<T> folds_of() {
  return {Combine<op>::template identity<Total<T>>(), fold_into_rows<op, T>,
          fold_into_columns<op, T>};
}

template <class T>
Folds<T> find_folds(ir::Op combine) {
  if (combine == ir::Op::add) return folds_of<ir::Op::add, T>();
  if (combine == ir::Op::multiply) return folds_of<ir::Op::multiply, T>();
  return combine == ir::Op::minimum ? folds_of<ir::Op::minimum, T>()
                                    : folds_of<ir::Op::maximum, T>();
}

template <class T>
HWY_INLINE Real<T> first_lanes(std::int64_t count, Real<T> a, double otherwise) {
  if (count >= Real<T>::lanes) return a;
  return select(hn::FirstN(typename Real<T>::Tag(), count), a, Real<T>(otherwise));
}

// Each pass goes over all rows before the next begins, since short rows would otherwise wait for
// their own sums.

template <class T>
void exponentiate(Matrix<T> scores, const typename Softmax<T>::Rows& rows, T scale, T* sums) {
  using V = Real<T>;
  for (std::int64_t row = 0; row < rows.count; ++row) {
    T* const x = &scores(row, 0);
    const std::int64_t count = rows.seen_in(row);
    V peaks(-INFINITY);
    for (std::int64_t i = 0; i < count; i += V::lanes) {
      const V score = first_lanes(count - i, V::load(x + i) * V(scale), -INFINITY);
      score.store(x + i);
      peaks = hn::Max(peaks.v, score.v);  // A NaN that is lost here returns in the sum.
    }
    const T peak = hn::GetLane(hn::MaxOfLanes(typename V::Tag(), peaks.v));
    sums[row] = peak == -INFINITY ? 0 : peak;
  }
  for (std::int64_t row = 0; row < rows.count; ++row) {
    T* const x = &scores(row, 0);
    const std::int64_t count = rows.seen_in(row);
    const V shift(sums[row]);
    V total;
    std::int64_t i = 0;
    constexpr int together = 4;
    for (; i + (together - 1) * V::lanes < count; i += together * V::lanes) {
      hn::Vec<typename V::Tag> weights[together];
#pragma GCC unroll 4
      for (int n = 0; n < together; ++n)
        weights[n] = decay(V::load(x + i + n * V::lanes) - shift).v;
#pragma GCC unroll 4
      for (int n = 0; n < together; ++n) {
        V(weights[n]).store(x + i + n * V::lanes);
        total = total + V(weights[n]);
      }
    }
    for (; i < count; i += V::lanes) {
      const V weight = decay(V::load(x + i) - shift);
      weight.store(x + i);
      total = total + weight;
    }
    for (; i < rows.length; i += V::lanes) V().store(x + i);
    sums[row] = hn::GetLane(sum_of_lanes(total).v);
  }
}

template <class T>
void softmax_backward(Matrix<T> gradient, Matrix<T> weights, const typename Softmax<T>::Rows& rows,
                      T scale, const T* inverses) {
  using V = Real<T>;
  constexpr std::int64_t band = 8;
  for (std::int64_t first = 0; first < rows.count; first += band) {
    const std::int64_t last = std::min(first + band, rows.count);
    T means[band];
    for (std::int64_t row = first; row < last; ++row) {
      T *const g = &gradient(row, 0), *const w = &weights(row, 0);
      const std::int64_t count = rows.seen_in(row);
      const V inverse(inverses[row]);
      V total;
      for (std::int64_t i = 0; i < count; i += V::lanes) {
        const V seen = first_lanes(count - i, V::load(g + i), 0);
        const V weight = first_lanes(count - i, V::load(w + i) * inverse, 0);
        seen.store(g + i);
        weight.store(w + i);
        total = multiply_add(seen, weight, total);
      }
      means[row - first] = hn::GetLane(sum_of_lanes(total).v);
    }
    for (std::int64_t row = first; row < last; ++row) {
      T *const g = &gradient(row, 0), *const w = &weights(row, 0);
      const V mean(means[row - first]);
      std::int64_t i = 0;
      for (const std::int64_t count = rows.seen_in(row); i < count; i += V::lanes)
        ((V::load(g + i) - mean) * V::load(w + i) * V(scale)).store(g + i);
      for (; i < rows.length; i += V::lanes) V().store(g + i);
    }
  }
}

template <class T>
Softmax<T> find_softmax() {
  return {exponentiate<T>, softmax_backward<T>};
}

}  // namespace glia::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glia::cpu {

template <class T>
Folds<T> folds_for(ir::Op combine) {
  return GLIA_DISPATCH(find_folds<T>)(combine);
}
template Folds<float> folds_for(ir::Op combine);
template Folds<double> folds_for(ir::Op combine);
template Folds<std::int64_t> folds_for(ir::Op combine);

template <class T>
Softmax<T> softmax_for() {
  return GLIA_DISPATCH(find_softmax<T>)();
}
template Softmax<float> softmax_for();
template Softmax<double> softmax_for();

}  // namespace glia::cpu
#endif
