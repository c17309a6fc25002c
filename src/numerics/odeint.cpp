#include <glia/control.hpp>
#include <glia/numerics.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "numerics/adaptive.hpp"
#include "numerics/problem.hpp"
#include "numerics/steppers.hpp"
#include "ops/indexing.hpp"

namespace glia {
namespace numerics {
namespace {

bool has_fixed_steps(OdeMethod method) {
  return method == OdeMethod::euler || method == OdeMethod::rk4;
}

void check_options(const OdeOptions& options, DType dtype) {
  const bool is_fixed = has_fixed_steps(options.method);
  Spec("odeint")
      .one_of("method", {"euler", "rk4", "dopri5", "rodas4"}, options.method)
      .require(!is_fixed || options.steps > 0, "steps",
               "must say how many to take from each time to the next")
      .require(is_fixed || options.steps == 0, "steps",
               "is for the methods euler and rk4; the others choose their own")
      .finite("rtol", options.rtol)
      .require(options.rtol >= epsilon_of(dtype), "rtol",
               fmt::format("must be at least {:.1e} in {}", epsilon_of(dtype), dtype))
      .non_negative("atol", options.atol)
      .non_negative("max_step", options.max_step)
      .require(!is_fixed || options.max_step == 0, "max_step",
               "is for the methods that choose their steps")
      .at_least("max_steps", options.max_steps)
      .require(options.max_steps <= 1LL << 40, "max_steps", "must be at most 2^40");
}

/// As [times, 1...] or [times, samples, 1...], to broadcast over a solution.
Tensor checked_times(const Tensor& given, const Tensor& y) {
  const bool fits = given.rank() == 1 || (given.rank() == 2 && given.size(1) == y.size(0));
  if (!fits || given.size(0) == 0)
    fail("odeint: the times must be [times] or [times, {}], with one or more, not {}", y.size(0),
         given.shape());
  const Tensor times = move_axis(given.to(y.dtype()).to(y.device()), 0, -1);
  const auto gaps_in = [](const Tensor& x) {
    return slice(x, -1, 1, INT64_MAX) - slice(x, -1, 0, -1);
  };
  const Tensor gaps = gaps_in(times);
  const Tensor is_ordered = logical_or(all(gaps >= 0, -1), all(gaps <= 0, -1));
  Tensor checked = ir::requiring_each(times, logical_and(is_ordered, all(isfinite(times), -1)),
                                      "odeint: the times{sample} must be finite, and rise or fall");
  if (given.dtype() != y.dtype()) {
    const Tensor exact = gaps_in(move_axis(given.to(DType::float64).to(y.device()), 0, -1));
    checked = ir::requiring_each(checked,
                                 all(abs(gaps.to(DType::float64) - exact) <= 0.01 * abs(exact), -1),
                                 fmt::format("odeint: the times{{sample}} are too close for {}; "
                                             "start them at 0, or solve in float64",
                                             y.dtype()));
  }
  Shape shape = given.shape();
  while (std::ssize(shape) <= y.rank()) shape.push_back(1);
  return reshape(move_axis(checked, -1, 0), shape);
}

Tensor for_each_sample(const Tensor& times, std::int64_t axis, std::int64_t samples) {
  Shape shape = times.shape();
  shape[axis] = samples;
  return broadcast_to(times, shape);
}

Tensor solve_in_equal_steps(const OdeFunction& rate, const Tensor& initial, const Tensor& times,
                            const OdeOptions& options) {
  const OdeFunction f = [&](const Tensor& t, const Tensor& y) {
    return checked_result("odeint", rate(for_each_sample(t, 0, y.size(0)), y), y);
  };
  const auto step = options.method == OdeMethod::euler ? euler_step : rk4_step;
  using Pair = std::pair<Tensor, Tensor>;
  const auto across = [&](const Tensor& start, const Pair& ends) {
    const Tensor h = (ends.second - ends.first) / options.steps;
    // Steps are counted, since adding up their lengths would gather rounding errors.
    const auto advance = [&](const Pair& now) {
      return Pair(step(f, ends.first + now.second.to(h.dtype()) * h, now.first, h), now.second + 1);
    };
    const Tensor y =
        scan(advance, Pair(start, scalar(0, DType::int64, h.device())), options.steps).first;
    return Pair(y, y);
  };
  return scan(across, initial, Pair(slice(times, 0, 0, -1), slice(times, 0, 1, INT64_MAX))).second;
}

}  // namespace
}  // namespace numerics

Tensor odeint(const OdeFunction& rate, const Tensor& initial, const Tensor& times,
              const OdeOptions& options) {
  if (!rate) fail("odeint: the function is empty");
  numerics::check_state("odeint", initial);
  numerics::check_options(options, initial.dtype());
  const Tensor checked = numerics::checked_times(times, initial);
  Tensor first = unsqueeze(initial, 0);
  if (times.size(0) == 1) return first;
  // A rank without samples still has gradients by the weights.
  if (initial.numel() == 0) {
    const Tensor t = numerics::for_each_sample(checked[0], 0, initial.size(0));
    const Tensor slope = numerics::checked_result("odeint", rate(t, initial), initial);
    return numerics::for_each_sample(first + slope, 0, times.size(0));
  }
  return concat(
      {first,
       numerics::has_fixed_steps(options.method)
           ? numerics::solve_in_equal_steps(rate, initial, checked, options)
           : numerics::solve_adaptively(
                 rate, initial, numerics::for_each_sample(checked, 1, initial.size(0)), options)});
}

}  // namespace glia
