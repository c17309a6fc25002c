#pragma once

#include "elements.cuh"

#define GLIA_DEVICE __device__
#include "elimination.hpp"

namespace glia::device {

struct FactorMatrix {
  elimination::Factorizations all;

  __device__ void operator()(Index item) const {
    double x[2 * elimination::ByHand::most_rows];
    all.run<elimination::ByHand>(item, x);
  }
};

struct SolveColumn {
  elimination::Solves all;

  __device__ void operator()(Index position) const {
    double x[elimination::ByHand::most_rows];
    all.run<elimination::ByHand>(position / all.columns, position % all.columns, 1, x);
  }
};

}  // namespace glia::device
