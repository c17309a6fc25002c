#pragma once

#include "elements.cuh"

namespace glia::device {

template <class Body>
struct ForEach {
  Index count;
  Body body;

  __device__ void run() const {
    const Index threads = Index{gridDim.x} * block_threads;
    for (Index i = thread_in_grid(); i < count; i += threads) body(i);
  }
};

template <class Operand, class Source>
struct Assign {
  Operand to;
  Source from;

  __device__ void operator()(Index i) const { store(to(i), from(i)); }
};

struct Constant {
  Index value;

  __device__ Index operator()(Index /*position*/) const { return value; }
};

template <class Source>
struct RoundedToBFloat16 {
  Source source;

  __device__ float operator()(Index i) const {
    return convert<float>(convert<BFloat16>(source(i)));
  }
};

}  // namespace glia::device
