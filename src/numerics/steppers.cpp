// The coefficients are those of Hairer, Nørsett and Wanner's "Solving Ordinary Differential
// Equations".
#include "numerics/steppers.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include "autodiff/forward.hpp"
#include "control/jacobians.hpp"
#include "ir/views.hpp"
#include "ops/linalg.hpp"

#include <cmath>

namespace glia::numerics {
namespace {

using ir::Tensors;
using Weights = std::vector<double>;

Tensor weighted(const Weights& weights, const Tensors& terms) {
  Tensor total = weights[0] * terms[0];
  for (std::size_t i = 1; i < weights.size(); ++i) {
    if (weights[i] != 0) total += weights[i] * terms[i];
  }
  return total;
}

Step dopri5_step(const OdeFunction& f, const Tensor& t, const Tensor& y, const Tensor& rate,
                 const Tensor& h) {
  struct Stage {
    double time;
    Weights of_rates;
  };
  const std::vector<Stage> stages{
      {1.0 / 5, {1.0 / 5}},
      {3.0 / 10, {3.0 / 40, 9.0 / 40}},
      {4.0 / 5, {44.0 / 45, -56.0 / 15, 32.0 / 9}},
      {8.0 / 9, {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729}},
      {1, {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656}},
      {1, {35.0 / 384, 0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84}}};
  const Weights of_error{71.0 / 57600,      0,          -71.0 / 16695, 71.0 / 1920,
                         -17253.0 / 339200, 22.0 / 525, -1.0 / 40};
  const Weights of_quartic{-12715105075.0 / 11282082432,  0,
                           87487479700.0 / 32700410799,   -10690763975.0 / 1880347072,
                           701980252875.0 / 199316789632, -1453857185.0 / 822651844,
                           69997945.0 / 29380423};
  Tensors k{rate};
  Tensor change;
  for (const auto& [time, of_rates] : stages) {
    change = h * weighted(of_rates, k);
    k.push_back(f(t + time * h, y + change));
  }
  const Tensor bend = h * rate - change;
  return {y + change,
          k.back(),
          {y, change, bend, change - h * k.back() - bend, h * weighted(of_quartic, k)},
          h * weighted(of_error, k)};
}

/// Each stage solves with `I - gamma h J`, which has no `1 / h` in it.
Step rodas4_step(const OdeFunction& f, const Tensor& start, const Tensor& state,
                 const Tensor& unused, const Tensor& h) {
  struct Stage {
    double time, of_drift;
    /// Of the earlier stages: in the state, and in the right side.
    Weights in_state, in_side;
  };
  constexpr double gamma = 0.25;
  const Weights late{1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950};
  const std::vector<Stage> stages{
      {0, 0.25, {}, {}},
      {0.386, -0.1043, {1.544}, {-5.6688}},
      {0.21,
       0.1035,
       {0.9466785280815826, 0.2557011698983284},
       {-2.430093356833875, -0.2063599157091915}},
      {0.63,
       -0.0362,
       {3.314825187068521, 2.896124015972201, 0.9986419139977817},
       {-0.1073529058151375, -9.594562251023355, -20.47028614809616}},
      {1, 0, late, {7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160}},
      {1,
       0,
       {late[0], late[1], late[2], late[3], 1},
       {8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136,
        -6.058818238834054}}};

  const Tensor t = watch(start), y = watch(state), rate = f(t, y);
  const Tensor jacobian = ir::jacobian_matrices(rate, y);
  const Tensor drift = ir::propagate_forward({rate}, {t}, {ones_like(t)})[0];
  const Shape columns{y.size(0), jacobian.size(1), 1};
  const ir::LU matrix(eye(columns[1], y.dtype(), y.device()) -
                      reshape(gamma * h, {columns[0], 1, 1}) * jacobian);
  Tensors k;
  Tensor point = y;
  for (const auto& [time, of_drift, in_state, in_side] : stages) {
    if (!k.empty()) point = y + weighted(in_state, k);
    Tensor side = k.empty() ? h * rate : h * f(t + time * h, point) + weighted(in_side, k);
    if (drift.defined() && of_drift != 0) side += of_drift * h * h * drift;
    k.push_back(reshape(matrix.solve(reshape(gamma * side, columns)), y.shape()));
  }
  const Tensor error = where(reshape(matrix.is_regular, h.shape()), k.back(), NAN);
  return {point + k.back(), unused, {}, error};
}

}  // namespace

Tensor euler_step(const OdeFunction& f, const Tensor& t, const Tensor& y, const Tensor& h) {
  return y + h * f(t, y);
}

Tensor rk4_step(const OdeFunction& f, const Tensor& t, const Tensor& y, const Tensor& h) {
  const Tensor half = h / 2, k1 = f(t, y);
  const Tensor k2 = f(t + half, y + half * k1);
  const Tensor k3 = f(t + half, y + half * k2);
  const Tensor k4 = f(t + h, y + h * k3);
  return y + h / 6 * (k1 + 2 * (k2 + k3) + k4);
}

AdaptiveMethod adaptive_method(OdeMethod method) {
  if (method == OdeMethod::dopri5) return {dopri5_step, 5, 10, true};
  return {rodas4_step, 4, 6, false};
}

}  // namespace glia::numerics
