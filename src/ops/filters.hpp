#pragma once

#include <glia/tensor.hpp>

// The weights with which the points of a grid count at a place between them.
namespace glia::ir {

/// The slope at distance 1 of the cubic that PyTorch uses, unless it antialiases.
constexpr double usual_cubic_slope = -0.75;

/// The two pieces of the cubic filter: for distances from 0 to 1, and from 1 to 2.
Tensor near_cubic(const Tensor& distance, double slope = usual_cubic_slope);
Tensor far_cubic(const Tensor& distance, double slope = usual_cubic_slope);

struct Filter {
  /// Otherwise it is linear.
  bool is_cubic;
  double slope = usual_cubic_slope;
  /// Distances are multiplied by this. Below 1 it widens the filter, against aliasing.
  double sharpness = 1;
  /// Whether points beyond the ends have no weight. Otherwise they repeat the ends.
  bool stops_at_ends = false;
};

/// Reads one axis of `x` at `places`, which is a vector of float64 on the CPU.
Tensor filtered(const Tensor& x, std::int64_t axis, const Tensor& places, const Filter& filter);

}  // namespace glia::ir
