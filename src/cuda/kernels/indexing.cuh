#pragma once

#include "reduce.cuh"
#include "sorting.cuh"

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

/// The source of [outer, size, inner], into which the rows of [outer, count, inner] are combined.
template <class Rule>
struct Scatter {
  using T = typename Rule::Total;

  const T* values;
  Dense<Index> sorted_keys;
  Index size, count, inner;

  __device__ T operator()(Index position) const {
    const Index row = position / inner, least_key = row % size * count;
    const T* const terms = values + row / size * count * inner + position % inner;
    const Index first = lower_bound(sorted_keys, 0, count, least_key);
    T total = 0;
    for (Index at = first; at < count; ++at) {
      const Index term = sorted_keys(at) - least_key;
      if (term >= count) break;
      total = Rule::combine(at == first ? Rule::identity() : total, terms[term * inner]);
    }
    return total;
  }
};

}  // namespace glia::device
