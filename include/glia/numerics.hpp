#pragma once

#include <glia/tensor.hpp>

#include <functional>
#include <optional>

#pragma GCC visibility push(default)

// Solvers for many samples at once, which lie along the first axis. They are differentiable to any
// order, also by what their functions capture. A failure is an error that names the sample.
namespace glia {

enum class OdeMethod : std::uint8_t {
  /// These two take `steps` equal steps from each time to the next.
  euler,
  rk4,
  /// Dormand and Prince's explicit method of order 5. Each sample chooses its own steps.
  dopri5,
  /// The same for stiff systems: a Rosenbrock method of order 4, with dense Jacobians.
  rodas4,
};

struct OdeOptions {
  OdeMethod method = OdeMethod::dopri5;
  /// For `euler` and `rk4`, which need it.
  std::int64_t steps = 0;
  /// The other methods keep each step's error within `atol + rtol * abs(y)`.
  double rtol = 1e-6;
  double atol = 1e-8;
  /// The longest step, or 0 for no limit.
  double max_step = 0;
  /// For each sample, with those that were rejected.
  std::int64_t max_steps = 10'000;
};

/// Gives dy/dt. `t` is [samples, 1...] with the rank of `y`, so that the two broadcast.
using OdeFunction = std::function<Tensor(const Tensor& t, const Tensor& y)>;

/// The solution at each of the `times`, as [times, samples, ...]. It is `initial` at the first. The
/// times rise or fall, and are a vector or [times, samples].
Tensor odeint(const OdeFunction& rate, const Tensor& initial, const Tensor& times,
              const OdeOptions& options = {});

struct RootOptions {
  /// The error that is left is about `atol + rtol * max(abs(x))`. Unless set, `rtol` is 1e-5 in
  /// float32 and 1e-10 in float64, and `atol` is a hundredth of `rtol`.
  std::optional<double> rtol = {};
  std::optional<double> atol = {};
  std::int64_t max_steps = 1000;
};

// The derivatives of these two come from the equation that the solution meets, not from the steps.

/// The `x` at which `residual(x)` is 0, by Newton's method with a line search. Both have the type
/// of `guess`.
Tensor find_root(const std::function<Tensor(const Tensor&)>& residual, const Tensor& guess,
                 const RootOptions& options = {});
/// The `x` that equals `map(x)`, by repeating the map. It needs no Jacobian.
Tensor fixed_point(const std::function<Tensor(const Tensor&)>& map, const Tensor& guess,
                   const RootOptions& options = {});

}  // namespace glia

#pragma GCC visibility pop
