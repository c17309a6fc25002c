// Newton's method and fixed points, with derivatives by the implicit function theorem.
#include <glia/numerics.hpp>
#include <glia/ops.hpp>

#include "autodiff/backward.hpp"
#include "autodiff/forward.hpp"
#include "control/jacobians.hpp"
#include "control/loops.hpp"
#include "core/fail.hpp"
#include "core/spec.hpp"
#include "ir/custom.hpp"
#include "ir/views.hpp"
#include "numerics/problem.hpp"
#include "ops/indexing.hpp"
#include "ops/linalg.hpp"

#include <cmath>

namespace glia {
namespace numerics {
namespace {

using Map = std::function<Tensor(const Tensor&)>;

struct Limits {
  Limits(const char* solver, const RootOptions& options, DType dtype)
      : rtol(options.rtol.value_or(dtype == DType::float64 ? 1e-10 : 1e-5)),
        atol(options.atol.value_or(rtol / 100)),
        steps(options.max_steps) {
    Spec(solver).non_negative("rtol", rtol).non_negative("atol", atol).at_least("max_steps", steps);
  }

  double rtol, atol;
  std::int64_t steps;
};

/// Solves the equation's linear form at the solution `x`, or its transpose, for a right side `v`.
using LinearSolve =
    std::function<Tensor(const Tensor& x, const Tensor& fx, const Tensor& v, bool transposed)>;

Tensor with_implicit_derivatives(const ir::Closure& f, const Tensor& solution,
                                 const LinearSolve& linear) {
  // The rules get the captured values as inputs, and then the solution itself.
  const auto at_solution = [body = f.body](const Tensor& x) {
    return [body, x](const Tensors& inputs) {
      return (*body)(ir::joined({x}, std::span(inputs).first(inputs.size() - 1)));
    };
  };
  const auto solved = [=](const Tensors& inputs, const Tensor& root, const Tensor& v,
                          bool transposed) {
    const Tensor x = watch(root);
    // Reading the root keeps its checks in a plan that needs nothing else of it.
    return where(isnan(root), NAN, linear(x, at_solution(x)(inputs)[0], v, transposed));
  };
  const auto rule = [=](const ir::Backward& at) {
    const Tensor adjoint = solved(at.inputs, at.outputs[0], at.gradients[0], true);
    return ir::propagate_through(at_solution(at.outputs[0]), at.inputs, at.needs, {adjoint});
  };
  const auto tangent = [=](const ir::Forward& at) {
    const Tensor push =
        ir::with_tangents(at_solution(at.outputs[0]), at.inputs, at.tangents).second[0];
    return Tensors{push.defined() ? solved(at.inputs, at.outputs[0], push, false) : push};
  };
  return ir::attach_gradient(f.captured, {solution},
                             ir::CustomGradient{.rule = rule, .tangent = tangent})[0];
}

/// Repeats `round` while the first part of the state, a bool for each sample, holds for any.
Tensors while_any(const char* solver, std::int64_t most, const Tensors& start,
                  const TensorFunction& round) {
  const auto with_condition = [](const Tensors& state) {
    return ir::joined({any(ir::of_other_samples(state[0]))}, state);
  };
  const auto own = [&](const Tensors& x) {
    return with_condition(round({x.begin() + 1, x.end()}));
  };
  const Tensors last = ir::run_loop({.name = solver,
                                     .round = own,
                                     .state = with_condition(start),
                                     .length = most,
                                     .has_condition = true})
                           .state;
  return {last.begin() + 1, last.end()};
}

Tensor always(const Tensor& x) { return ones_like(all_of_each(x == 0)); }

Tensor iterate(const ir::Closure& map, const Tensor& guess, const Limits& limits,
               std::string_view name) {
  const NoGrad no_history;
  // The state ends with the last change, and whether the error seems to be within the tolerance.
  const auto round = [&](const Tensors& state) -> Tensors {
    const Tensor &is_open = state[0], &x = state[1], next = map({x})[0], change = next - x;
    const Tensor move = max_of_each(change), before = max_of_each(state[2]);
    const Tensor tolerance = limits.atol + limits.rtol * max_of_each(next);
    const Tensor is_rounding = all_of_each(abs(change) <= epsilon_of(x.dtype()) * abs(next));
    // Moves one way that shrink by a factor near 1 leave far more than the last of them.
    const Tensor turns = max_of_each(change + state[2]) < before;
    const Tensor is_within =
        logical_or(is_rounding, move <= tolerance * where(turns, 1, 1 - move / before));
    // A fast part may hide a slow one, for as long as its moves shrink and all rounds could add up.
    const Tensor hides_nothing =
        logical_or(is_rounding, logical_or(move >= before, move * limits.steps <= tolerance));
    const Tensor goes_on = logical_and(logical_not(logical_and(is_within, hides_nothing)),
                                       all_of_each(isfinite(next)));
    return {logical_and(is_open, goes_on), where(is_open, next, x), change,
            where(is_open, is_within, state[3])};
  };
  const Tensor yes = always(guess);
  const Tensors last = while_any("fixed_point", limits.steps,
                                 {yes, guess, zeros_like(guess), logical_not(yes)}, round);
  const Tensor x = ir::requiring_each(
      last[1], flatten(all_of_each(isfinite(last[1]))),
      fmt::format("fixed_point: {}{{sample}} does not converge, and is no longer finite", name));
  return ir::requiring_each(
      x, flatten(logical_or(last[3], logical_not(last[0]))),
      fmt::format("fixed_point: {}{{sample}} does not converge in max_steps = {}", name,
                  limits.steps));
}

Tensor fixed_point_of(const ir::Closure& map, const Tensor& guess, Limits limits,
                      std::string_view name = "the iteration") {
  const Tensor solution = iterate(map, guess, limits, name);
  limits.atol = 0;  // Derivatives come in any size.
  const auto linear = [limits](const Tensor& x, const Tensor& fx, const Tensor& v,
                               bool transposed) {
    const auto step = [&](const Tensors& u) {
      const Tensors moved =
          transposed ? ir::propagate({fx}, u, {x}) : ir::propagate_forward({fx}, {x}, u);
      return Tensors{v + ir::or_zeros(moved[0], v)};
    };
    return fixed_point_of(traced_function("fixed_point", step, {v}), v, limits,
                          "the iteration for the derivative");
  };
  return with_implicit_derivatives(map, solution, linear);
}

/// `-J^-1 v` for the Jacobian of `fx` by `x`, and whether that is regular in each sample.
std::pair<Tensor, Tensor> newton_step(const Tensor& x, const Tensor& fx, const Tensor& v,
                                      bool transposed) {
  const Tensor jacobian = ir::jacobian_matrices(fx, x);
  const ir::LU matrix(jacobian);
  return {
      reshape(matrix.solve(reshape(-v, {x.size(0), jacobian.size(1), 1}), transposed), x.shape()),
      matrix.is_regular};
}

/// The share of `step` at which the residual is finite and less than `now`, or 0 if there is none.
Tensor line_search(const ir::Closure& f, const Tensor& x, const Tensor& step, const Tensor& now,
                   const Tensor& is_open) {
  constexpr std::int64_t most_halvings = 40;
  const auto round = [&](const Tensors& state) -> Tensors {
    const Tensor falls = rms_of_each(f({x + state[1] * step})[0] / now) < 1;
    const Tensor goes_on = logical_and(state[0], logical_not(falls));
    return {goes_on, where(goes_on, state[1] / 2, state[1])};
  };
  const Tensors last = while_any("find_root", most_halvings, {is_open, ones_like(now)}, round);
  return where(last[0], 0, last[1]);
}

/// Rounding in the residual's larger terms may keep the steps from shrinking at a root. Then they
/// are short, and point back from a little further on.
Tensor is_at_rounding(const ir::Closure& f, const Tensor& end, const Tensor& is_asked,
                      const Limits& limits) {
  const Tensor x = watch(end), residual = f({x})[0];
  const Tensor step = newton_step(x, residual, residual, false).first, size = max_of_each(step);
  const Tensor reach = limits.rtol * max_of_each(x) + 100 * limits.atol;
  const Tensor is_short = logical_and(is_asked, size <= reach);
  const Tensor ahead = where(is_short, step / size * reach, 0);
  const Tensor back = newton_step(x, residual, f({x + 2 * ahead})[0], false).first;
  return logical_and(is_short, max_of_each(back + ahead) < max_of_each(back - ahead));
}

Tensor newton(const ir::Closure& f, const Tensor& guess, const Limits& limits) {
  const NoGrad no_history;
  // The state says which samples go on, have converged, and have had only regular Jacobians. Then
  // come the solution and the size of its last step.
  const auto round = [&](const Tensors& state) -> Tensors {
    const Tensor &is_open = state[0], x = watch(state[3]), residual = f({x})[0];
    const auto [step, regular] = newton_step(x, residual, residual, false);
    const Tensor is_root = all_of_each(residual == 0),
                 is_regular = reshape(regular, is_open.shape());
    // Steps away from a pole are small too, but they grow.
    const Tensor size = max_of_each(step);
    const Tensor is_near =
        logical_and(size < state[4], all_of_each(abs(step) <= limits.atol + limits.rtol * abs(x)));
    const Tensor has_converged = logical_or(is_root, logical_and(is_regular, is_near));
    const Tensor searches =
        logical_and(logical_and(is_open, is_regular), logical_not(has_converged));
    const Tensor peak = max_of_each(residual);
    const Tensor share = line_search(f, x, step, peak * rms_of_each(residual / peak), searches);
    return {logical_and(searches, share > 0), where(is_open, has_converged, state[1]),
            where(is_open, logical_or(is_regular, is_root), state[2]),
            where(logical_and(is_open, is_regular), x + share * step, x), size};
  };
  const Tensor yes = always(guess);
  const Tensors last =
      while_any("find_root", limits.steps,
                {yes, logical_not(yes), yes, guess, zeros_like(max_of_each(guess))}, round);
  const Tensor has_converged =
      logical_or(last[1], is_at_rounding(f, last[3], logical_not(last[1]), limits));
  const Tensor x = ir::requiring_each(
      last[3], flatten(last[2]),
      "find_root: the Jacobian{sample} is singular or not finite; try another guess");
  return ir::requiring_each(
      x, flatten(logical_or(has_converged, logical_not(last[2]))),
      fmt::format(
          "find_root: Newton's method does not converge{{sample}}: the residual stops falling, or "
          "max_steps = {} are too few. Try another guess, or wider tolerances",
          limits.steps));
}

/// The traced function, and the guess without its history.
std::pair<ir::Closure, Tensor> problem_of(const char* solver, const Map& function,
                                          const Tensor& guess) {
  if (!function) fail("{}: the function is empty", solver);
  check_state(solver, guess);
  ir::Closure f =
      traced_function(solver, [&](const Tensors& x) { return Tensors{function(x[0])}; }, {guess});
  require_samples_apart(solver, f, {guess});
  return {std::move(f), detach(guess)};
}

}  // namespace
}  // namespace numerics

Tensor find_root(const std::function<Tensor(const Tensor&)>& residual, const Tensor& guess,
                 const RootOptions& options) {
  const auto [f, start] = numerics::problem_of("find_root", residual, guess);
  const numerics::Limits limits("find_root", options, guess.dtype());
  if (guess.numel() == 0) return f({start})[0];
  const auto linear = [](const Tensor& x, const Tensor& fx, const Tensor& v, bool transposed) {
    const auto [step, is_regular] = numerics::newton_step(x, fx, v, transposed);
    return ir::requiring_each(
        step, is_regular,
        "find_root: the root{sample} has no derivative, as the Jacobian is singular there");
  };
  return numerics::with_implicit_derivatives(f, numerics::newton(f, start, limits), linear);
}

Tensor fixed_point(const std::function<Tensor(const Tensor&)>& map, const Tensor& guess,
                   const RootOptions& options) {
  const auto [f, start] = numerics::problem_of("fixed_point", map, guess);
  const numerics::Limits limits("fixed_point", options, guess.dtype());
  return guess.numel() == 0 ? f({start})[0] : numerics::fixed_point_of(f, start, limits);
}

}  // namespace glia
