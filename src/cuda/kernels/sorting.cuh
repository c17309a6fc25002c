#pragma once

#include "elements.cuh"

namespace glia::device {

/// The first place from `begin` to `end` whose key is not less than `key`.
template <class Sorted, class Key>
__device__ Index lower_bound(const Sorted& keys, Index begin, Index end, const Key& key) {
  while (begin < end) {
    const Index middle = (begin + end) / 2;
    if (keys(middle) < key) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

/// Merges sorted runs into longer ones, within rows of `length` keys that all differ. A key's new
/// place follows from counting the lesser ones.
template <class Key, class Source>
struct Merge {
  Source keys;
  Key* merged;
  Index length, run, longer_run;

  __device__ void operator()(Index i) const {
    const Key key = keys(i);
    const Index first = i - i % length % longer_run, row_end = i - i % length + length;
    Index place = first;
    for (Index begin = first; begin < first + longer_run && begin < row_end; begin += run) {
      place += lower_bound(keys, begin, begin + run < row_end ? begin + run : row_end, key) - begin;
    }
    merged[place] = key;
  }
};

/// The key of an element. NaN is the greatest value.
template <class T>
struct Ranked {
  T value;
  Index turn;

  __device__ bool operator<(const Ranked& other) const {
    const bool is_nan = value != value, other_is_nan = other.value != other.value;
    if (value == other.value || (is_nan && other_is_nan)) return turn < other.turn;
    return other_is_nan || value < other.value;
  }
};

/// Descending order is ascending order read backwards. Its `direction` is -1, so that equal values
/// still come out in their first order.
template <class T>
struct RankedElements {
  const T* x;
  Index length, direction;

  __device__ Ranked<T> operator()(Index i) const { return {x[i], direction * (i % length)}; }
};

/// The source of the first `count` values or positions in each row.
template <class T, bool gives_positions>
struct Leaders {
  Dense<Ranked<T>> sorted;
  Index length, count, direction;

  __device__ auto operator()(Index i) const {
    const Ranked<T> key =
        sorted(i / count * length + (direction > 0 ? i % count : length - 1 - i % count));
    if constexpr (gives_positions) {
      return direction * key.turn;
    } else {
      return key.value;
    }
  }
};

}  // namespace glia::device
