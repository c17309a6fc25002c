#pragma once

#include <glia/tensor.hpp>

#include <functional>

namespace glia::optim {

/// The objective at some distance `t` along a direction.
struct Probe {
  double t;
  double loss;
  /// The derivative by `t`.
  double slope;
  Tensor gradient;
};

/// Looks for a point that meets the strong Wolfe conditions, with the constants and safeguards that
/// PyTorch has. It tries `first` and then at most `retries` more distances, and stops when it has
/// the point to within `resolution`.
Probe strong_wolfe(const std::function<Probe(double t)>& probe, const Probe& start, double first,
                   std::int64_t retries, double resolution);

}  // namespace glia::optim
