#pragma once

#include "elements.cuh"

namespace glia::device {

struct CheckIndex {
  const Index* indices;
  Index* checked;
  Index count, first, end;
  Fault* fault;

  __device__ void operator()(Index i) const {
    const Index index = checked[i] = indices[i];
    if (index < first || index >= end) atomicMax(&fault->from_end, count - i);
  }
};

/// For one thread, once all indices are checked.
struct ReportIndex {
  const Index* indices;
  Index count, serial;
  Fault* fault;

  __device__ void operator()(Index /*position*/) const {
    if (fault->from_end == 0) return;
    fault->value = indices[count - fault->from_end];
    fault->check = serial;
  }
};

/// The source of [outer, count, inner], which is picked from [outer, size, inner].
template <class T>
struct Take {
  const T* values;
  const Index* indices;
  Index size, count, inner;

  __device__ T operator()(Index position) const {
    const Index row = position / inner;
    return values[(row / count * size + indices[row % count]) * inner + position % inner];
  }
};

/// One position of the result. It needs no more than a glance if that lies where `old` does.
template <class T>
struct Keep {
  const T* old;
  T* out;

  __device__ void operator()(Index position) const {
    if (out != old) out[position] = old[position];
  }
};

/// One column of [outer, count, inner], whose rows go in order, so that the last of several wins.
template <class T>
struct Put {
  const T* values;
  const Index* indices;
  T* out;
  Index size, count, inner;

  __device__ void operator()(Index column) const {
    const Index outer = column / inner, at = column % inner;
    for (Index i = 0; i < count; ++i)
      out[(outer * size + indices[i]) * inner + at] = values[(outer * count + i) * inner + at];
  }
};

// A scatter sorts its rows by their targets, so that each sum has one owner and one order.

/// No two are equal, and they order rows by index and then by position.
struct Keys {
  const Index* indices;
  Index count;

  __device__ Index operator()(Index row) const { return indices[row] * count + row; }
};

/// The first place from `begin` to `end` whose key is not less than `key`.
template <class Sorted>
__device__ Index lower_bound(const Sorted& keys, Index begin, Index end, Index key) {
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

/// Merges sorted runs into longer ones. A key's new place follows from counting the lesser ones.
template <class Source>
struct Merge {
  Source keys;
  Index* merged;
  Index count, run, longer_run;

  __device__ void operator()(Index i) const {
    const Index key = keys(i), first = i - i % longer_run;
    Index place = first;
    for (Index begin = first; begin < first + longer_run && begin < count; begin += run) {
      place += lower_bound(keys, begin, begin + run < count ? begin + run : count, key) - begin;
    }
    merged[place] = key;
  }
};

/// The source of [outer, size, inner], into which the rows of [outer, count, inner] are summed.
template <class T>
struct ScatterSum {
  const T* values;
  Dense<Index> sorted_keys;
  Index size, count, inner;
  /// Otherwise the greatest term stays.
  Index adds;

  __device__ T operator()(Index position) const {
    const Index row = position / inner, least_key = row % size * count;
    const T* const terms = values + row / size * count * inner + position % inner;
    T total = 0;
    for (Index at = lower_bound(sorted_keys, 0, count, least_key); at < count; ++at) {
      const Index term = sorted_keys(at) - least_key;
      if (term >= count) break;
      const T value = terms[term * inner];
      total = adds != 0 ? total + value : value > total ? value : total;
    }
    return total;
  }
};

}  // namespace glia::device
