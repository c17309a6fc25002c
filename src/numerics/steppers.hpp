#pragma once

#include <glia/numerics.hpp>

#include <vector>

// One step of each method, from `y` at `t` to `t + h`. Both times broadcast over the state.
namespace glia::numerics {

Tensor euler_step(const OdeFunction& f, const Tensor& t, const Tensor& y, const Tensor& h);
Tensor rk4_step(const OdeFunction& f, const Tensor& t, const Tensor& y, const Tensor& h);

struct Step {
  Tensor y;
  /// The rate at the end, if the method starts its next step from that.
  Tensor rate;
  /// The solution at the fraction `s` of the step is `p[0] + s * (p[1] + (1 - s) * (p[2] + s *
  /// ...`.
  std::vector<Tensor> interpolant;
  Tensor error;
};

struct AdaptiveMethod {
  /// `h` may be 0. Values that are not finite spoil only their own sample.
  Step (*step)(const OdeFunction& f, const Tensor& t, const Tensor& y, const Tensor& rate,
               const Tensor& h);
  /// The power of `h` with which the error estimate falls.
  int error_order;
  double most_growth;
  /// Otherwise its steps must end at the times that are asked for.
  bool interpolates;
};

AdaptiveMethod adaptive_method(OdeMethod method);

}  // namespace glia::numerics
