// The loops that combine the entries of a row: reductions and attention's softmax.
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
  std::int64_t row = 0;
  for (; row + 2 <= rows; row += 2) {  // In pairs, since widening costs more than combining.
    const T* const x = &values(row, 0);
    const T* const y = &values(row + 1, 0);
#pragma omp simd
    for (std::int64_t i = 0; i < columns; ++i) {
      totals[i] = combine(totals[i], Total<T>{combine(x[i], y[i])});
    }
  }
  if (row == rows) return;
  const T* const x = &values(row, 0);
#pragma omp simd
  for (std::int64_t i = 0; i < columns; ++i) totals[i] = combine(totals[i], Total<T>{x[i]});
}

template <ir::Op op, class T>
Folds<T> folds_of() {
  return {Combine<op>::template identity<Total<T>>(), fold_into_rows<op, T>,
          fold_into_columns<op, T>};
}

template <class T>
Folds<T> find_folds(ir::Op combine) {
  if (combine == ir::Op::add) return folds_of<ir::Op::add, T>();
  return combine == ir::Op::minimum ? folds_of<ir::Op::minimum, T>()
                                    : folds_of<ir::Op::maximum, T>();
}

template <class T>
HWY_INLINE Real<T> first_lanes(std::int64_t count, Real<T> a, double otherwise) {
  if (count >= Real<T>::lanes) return a;
  return select(hn::FirstN(typename Real<T>::Tag(), count), a, Real<T>(otherwise));
}

template <class T>
void softmax_forward(T* scores, std::int64_t count, std::int64_t length, T scale) {
  using V = Real<T>;
  V peaks(-INFINITY);
  for (std::int64_t i = 0; i < count; i += V::lanes) {
    const V score = first_lanes(count - i, V::load(scores + i) * V(scale), -INFINITY);
    score.store(scores + i);
    peaks = hn::Max(peaks.v, score.v);  // A NaN that is lost here returns in the sum.
  }
  const T peak = hn::GetLane(hn::MaxOfLanes(typename V::Tag(), peaks.v));
  const V shift(peak == -INFINITY ? 0 : peak);
  V sums;
  for (std::int64_t i = 0; i < count; i += V::lanes) {
    const V weight = exp(V::load(scores + i) - shift);
    weight.store(scores + i);
    sums = sums + weight;
  }
  const T sum = hn::GetLane(hn::SumOfLanes(typename V::Tag(), sums.v));
  const V inverse(sum == 0 ? 0 : 1 / sum);
  std::int64_t i = 0;
  for (; i < count; i += V::lanes) {
    first_lanes(count - i, V::load(scores + i) * inverse, 0).store(scores + i);
  }
  for (; i < length; i += V::lanes) V().store(scores + i);
}

template <class T>
void softmax_backward(T* gradient, const T* weights, std::int64_t count, std::int64_t length,
                      T scale) {
  using V = Real<T>;
  V sums;
  for (std::int64_t i = 0; i < count; i += V::lanes) {
    const V seen = first_lanes(count - i, V::load(gradient + i), 0);
    seen.store(gradient + i);
    sums = multiply_add(seen, V::load(weights + i), sums);
  }
  const V mean = hn::SumOfLanes(typename V::Tag(), sums.v);
  std::int64_t i = 0;
  for (; i < count; i += V::lanes) {
    ((V::load(gradient + i) - mean) * V::load(weights + i) * V(scale)).store(gradient + i);
  }
  for (; i < length; i += V::lanes) V().store(gradient + i);
}

template <class T>
Softmax<T> find_softmax() {
  return {softmax_forward<T>, softmax_backward<T>};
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
