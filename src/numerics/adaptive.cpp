// All samples try a step in each round, each of its own length. The times are taken in chunks: a
// step fills in those that it passes, and the last step of a chunk ends at its last time.
#include "numerics/adaptive.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include "autodiff/forward.hpp"
#include "control/loops.hpp"
#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "ir/views.hpp"
#include "numerics/problem.hpp"
#include "numerics/steppers.hpp"
#include "ops/indexing.hpp"

#include <algorithm>
#include <cmath>

namespace glia::numerics {
namespace {

/// Where each sample is. All but `y`, `rate` and `probe` are [samples, 1...].
struct Progress {
  static Progress from(std::span<const Tensor> x) { return {x[0], x[1], x[2], x[3], x[4], x[5]}; }
  Tensors all() const { return {t, y, rate, next_step, attempts, probe}; }

  Tensor t, y, rate;
  /// Its length, without a sign.
  Tensor next_step;
  Tensor attempts;
  /// What has become of a small change to the first state. It has a size of at most 1.
  Tensor probe;
};

/// The same for all samples, and without a symmetry that a mode could escape by.
Tensor uneven_like(const Tensor& y) {
  const Shape own = y.shape().range(1, y.rank());
  const Tensor entries = cos(square(arange(own.numel(), DType::float64)));
  return broadcast_to(reshape(entries, own).to(y.dtype()).to(y.device()), y.shape());
}

class AdaptiveSolver {
 public:
  AdaptiveSolver(ir::Closure function, const OdeOptions& options, bool has_derivatives)
      : f_([function = std::move(function)](const Tensor& t, const Tensor& y) {
          return function({t, y})[0];
        }),
        method_(adaptive_method(options.method)),
        options_(options),
        has_derivatives_(has_derivatives) {}

  Tensor solve(const Tensor& initial, const Tensor& times) const {
    const Tensor t = times[0], rate = f_(t, initial);
    const Progress start{t,
                         initial,
                         rate,
                         first_step(t, initial, rate, times[-1] - t),
                         zeros(t.shape(), DType::int64, t.device()),
                         uneven_like(initial)};
    // Each step works on all the times of its chunk, which must not cost more than the step.
    const std::int64_t count = times.size(0) - 1,
                       width = initial.shape().range(1, initial.rank()).numel();
    const std::int64_t chunk =
        method_.interpolates ? std::min(std::clamp<std::int64_t>(1024 / width, 8, 128), count) : 1;
    const std::int64_t chunks = ceil_divide(count, chunk);
    const Tensor padded =
        pad(slice(times, 0, 1, INT64_MAX), 0, 0, chunks * chunk - count, PadMode::replicate);
    const auto round = [&](const Tensors& x) { return through_chunk(Progress::from(x), x.back()); };
    const Tensor found =
        ir::run_loop(
            {"odeint", round, start.all(), {unflatten(padded, 0, {chunks, chunk})}, chunks})
            .stacks[0];
    return slice(flatten(found, 0, 1), 0, 0, count);
  }

 private:
  Tensor tolerance_at(const Tensor& size) const { return options_.atol + options_.rtol * size; }

  /// As `x / tolerance`, but no error is 0 even without a tolerance.
  static Tensor measure(const Tensor& x, const Tensor& tolerance) {
    return rms_of_each(where(x == 0, 0, x / tolerance));
  }

  /// From the sizes of the first two derivatives.
  Tensor first_step(const Tensor& t, const Tensor& y, const Tensor& rate,
                    const Tensor& span) const {
    const NoGrad no_history;
    const Tensor tolerance = tolerance_at(abs(y)), size = measure(y, tolerance),
                 slope = measure(rate, tolerance);
    const Tensor rough = where(minimum(size, slope) > 1e-5, 0.01 * size / slope, 1e-6 * abs(span));
    const Tensor trial = minimum(rough, abs(span)), h = sign(span) * trial;
    const Tensor bend = measure(f_(t + h, y + h * rate) - rate, tolerance) / trial;
    const Tensor step =
        minimum(100 * trial, pow(0.01 / maximum(slope, bend), 1.0 / method_.error_order));
    // Rejections mend a step that is too long, but one that is too short to move the time is stuck.
    return maximum(where(step > 0, step, 1e-6 * abs(span)), 64 * epsilon_of(y.dtype()) * abs(t));
  }

  Tensor can_move(const Progress& now) const {
    return now.next_step > 8 * epsilon_of(now.t.dtype()) * abs(now.t);
  }

  Tensor is_active(const Progress& now, const Tensor& end) const {
    return logical_and(logical_and(now.t != end, can_move(now)), now.attempts < options_.max_steps);
  }

  /// Gives the progress, and then the solution at the times.
  Tensors through_chunk(const Progress& start, const Tensor& times) const {
    // With the times last, they fill whole vectors even if a sample is small.
    const Tensor end = times[-1], asked = move_axis(times, 0, -1);
    Shape shape = start.y.shape();
    shape.push_back(times.size(0));
    // Even a step of length 0 has derivatives by the times.
    const Tensor stays = start.t == end, is_going = logical_or(is_active(start, end), stays);
    Tensors state =
        ir::joined({any(ir::of_other_samples(is_going)), is_going, is_going}, start.all());
    if (times.size(0) > 1) state.push_back(broadcast_to(unsqueeze(start.y, -1), shape));
    const auto round = [&](const Tensors& x) { return attempt(x, end, asked); };
    state = ir::run_loop({.name = "odeint",
                          .round = round,
                          .state = state,
                          .length = options_.max_steps + 1,
                          .has_condition = true})
                .state;

    const Progress last = Progress::from(std::span(state).subspan(3));
    const Tensor has_arrived = last.t == end;
    Tensor found = unsqueeze(last.y, -1);
    if (times.size(0) > 1) {
      const Tensor from_end = where(unsqueeze(stays, -1), asked - unsqueeze(end, -1), 0);
      found =
          where(unsqueeze(stays, -1), found, state.back()) + from_end * unsqueeze(last.rate, -1);
    }
    found = ir::requiring_each(
        found, flatten(logical_or(has_arrived, can_move(last))),
        "odeint: the steps{sample} have become too short for the time to advance. The solution or "
        "its slopes may blow up or not be finite there, or it may need float64");
    found = ir::requiring_each(found, flatten(logical_or(has_arrived, logical_not(can_move(last)))),
                               fmt::format("odeint: the solution{{sample}} needs more than "
                                           "max_steps = {}; raise that or the tolerances{}",
                                           options_.max_steps,
                                           options_.method == OdeMethod::rodas4
                                               ? ""
                                               : ", or use OdeMethod::rodas4 if it is stiff"));
    return ir::joined(last.all(), Tensors{move_axis(found, -1, 0)});
  }

  /// The state is whether any sample goes on, which do, which were accepted last, the `Progress`,
  /// and perhaps the solution so far.
  Tensors attempt(const Tensors& state, const Tensor& end, const Tensor& asked) const {
    const Progress now = Progress::from(std::span(state).subspan(3));
    const Tensor length =
        options_.max_step > 0 ? minimum(now.next_step, options_.max_step) : now.next_step;
    const Tensor &is_going = state[1], left = detach(end - now.t);
    const Tensor reach = now.t + sign(left) * detach(length);
    const Tensor lands = logical_or(abs(left) <= length, reach == end);
    const Tensor next_t = where(lands, end, reach), h = next_t - now.t;
    Step step = method_.step(f_, now.t, now.y, now.rate, h);
    const Tensor size = maximum(abs(detach(now.y)), abs(detach(step.y)));
    // An infinite state would make its own tolerance infinite.
    const auto [probe, probe_error] = probe_after(now, h);
    const Tensor error = maximum(
        measure(where(isfinite(size), detach(step.error), NAN), tolerance_at(size)), probe_error);
    const Tensor is_accepted = logical_and(is_going, error <= 1);
    shield_gradients(step, now, h, is_accepted);

    const Tensor growth =
        where(error < INFINITY,
              clamp(0.9 * pow(error, -1.0 / method_.error_order), 0.2, method_.most_growth), 0.2);
    const Tensor proposal = abs(detach(h)) * growth, has_landed = logical_and(is_accepted, lands);
    const Tensor next_step = where(has_landed, maximum(proposal, detach(length)), proposal);
    const Progress next{
        where(is_accepted, next_t, now.t),
        where(is_accepted, step.y, now.y),
        where(is_accepted, step.rate, now.rate),
        detach(where(is_going, next_step, now.next_step)),
        now.attempts + logical_and(is_going, logical_not(has_landed)).to(DType::int64),
        where(is_accepted, probe, now.probe)};
    const Tensor goes_on = is_active(next, end);
    Tensors results =
        ir::joined({any(ir::of_other_samples(goes_on)), goes_on, is_accepted}, next.all());
    if (results.size() == state.size()) return results;

    // Times beyond the step get its end, until a later step passes them.
    const Tensor fraction = (asked - unsqueeze(now.t, -1)) /
                            unsqueeze(where(logical_and(is_accepted, h != 0), h, 1), -1);
    const Tensor s = clamp(fraction, 0, 1);
    Tensor value = unsqueeze(step.interpolant.back(), -1);
    for (std::size_t i = step.interpolant.size() - 1; i-- > 0;)
      value = unsqueeze(step.interpolant[i], -1) + (i % 2 == 0 ? s : 1 - s) * value;
    results.push_back(
        where(logical_and(unsqueeze(is_accepted, -1), fraction >= 0), value, state.back()));
    return results;
  }

  /// A state at rest allows any step, but its derivatives do not. So a step must also carry the
  /// probe well. Gives the probe at its end, and the measure of that one's error.
  std::pair<Tensor, Tensor> probe_after(const Progress& now, const Tensor& h) const {
    if (!has_derivatives_) return {now.probe, zeros_like(h)};
    // Looser than the solution's, since the probe's rate jumps where the function has a kink.
    const double tolerance = std::pow(options_.rtol, 2.0 / 3), least = 1e-2;
    const auto rate_at = [&](const Tensors& x) { return Tensors{f_(now.t, x[0])}; };
    const auto step_from = [&](const Tensors& x) {
      const Step step = method_.step(f_, now.t, x[0], x[1], h);
      return Tensors{step.y, step.error};
    };
    const Tensor bend = ir::with_tangents(rate_at, {now.y}, {now.probe}).second[0];
    const Tensors moved = ir::with_tangents(step_from, {now.y, now.rate}, {now.probe, bend}).second;
    const Tensor probe = detach(moved[0]), size = max_of_each(probe);
    const Tensor error = rms_of_each(detach(ir::or_zeros(moved[1], probe))) / (size + least);
    // An infinite slope says nothing of the step. A probe that had died out would say no more.
    const Tensor is_finite = isfinite(error), fresh = uneven_like(probe);
    return {where(is_finite, probe / maximum(size, 1) + 0.1 * least * tolerance * fresh, fresh),
            where(is_finite, error / tolerance, 0)};
  }

  /// A rejected step may hold NaN, and 0 times that would spoil the gradients of the weights. So
  /// they go through a step of length 0 in its place. Only the backward pass computes that.
  void shield_gradients(Step& step, const Progress& now, const Tensor& h,
                        const Tensor& is_accepted) const {
    if (!GradMode::recording()) return;
    const Step safe = method_.step(f_, now.t, now.y, now.rate, where(is_accepted, h, 0));
    const auto shield = [&](Tensor& value, const Tensor& stand_in) {
      value = ir::with_gradient_of(stand_in, where(is_accepted, detach(value), 0));
    };
    shield(step.y, safe.y);
    shield(step.rate, safe.rate);
    for (std::size_t i = 0; i < safe.interpolant.size(); ++i)
      shield(step.interpolant[i], safe.interpolant[i]);
  }

  OdeFunction f_;
  AdaptiveMethod method_;
  OdeOptions options_;
  bool has_derivatives_;
};

}  // namespace

Tensor solve_adaptively(const OdeFunction& rate, const Tensor& initial, const Tensor& times,
                        const OdeOptions& options) {
  const Tensors first{times[0], initial};
  const ir::Closure function = traced_function(
      "odeint", [&](const Tensors& x) { return Tensors{rate(x[0], x[1])}; }, first);
  const bool has_derivatives =
      GradMode::recording() &&
      std::ranges::any_of(ir::joined(first, function.captured), has_history);
  require_samples_apart("odeint", function, first);
  return AdaptiveSolver(function, options, has_derivatives).solve(initial, times);
}

}  // namespace glia::numerics
