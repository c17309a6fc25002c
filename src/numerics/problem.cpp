#include "numerics/problem.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "ir/sample_tracker.hpp"

#include <algorithm>
#include <cfloat>

namespace glia::numerics {
namespace {

Axes axes_of_sample(const Tensor& x) { return identity_order(x.rank()).range(1, x.rank()); }

bool has_samples_apart(const ir::NestedTrace& trace) {
  ir::SampleTracker tracker(trace.stand_ins, ir::SampleTracker::Counts::values);
  const auto keeps_apart = [&](const auto& node) {
    return tracker.follow(*node, ir::sources_of(*node));
  };
  const Tensor& result = trace.results[0];
  return std::ranges::all_of(trace.nodes(), keeps_apart) &&
         (!tracker.has_samples(result) || tracker.has_row_per_sample(result));
}

}  // namespace

void check_state(std::string_view solver, const Tensor& x) {
  if (x.dtype() != DType::float32 && x.dtype() != DType::float64)
    fail("{}: the state must be float32 or float64, not {}", solver, x.type());
  if (x.rank() == 0) fail("{}: the state of {} needs a first axis of samples", solver, x.type());
}

Tensor checked_result(std::string_view solver, const Tensor& result, const Tensor& x) {
  if (!result.defined()) fail("{}: the function gives an undefined tensor", solver);
  if (result.type() != x.type())
    fail("{}: the function gives {} for a state of {}", solver, result.type(), x.type());
  return result;
}

ir::Closure traced_function(std::string_view solver, const TensorFunction& function,
                            const Tensors& arguments) {
  const GradMode for_jacobians(true);
  // Products in bfloat16 would never meet the tolerances.
  const Setting exact(&Settings::precision, Precision::full);
  const ir::NestedTrace trace(function, arguments);
  checked_result(solver, trace.results[0], arguments.back());
  if (!trace.assigned.empty()) {
    fail(
        "{}: the function draws random numbers or assigns to a cell, as dropout and batch norm do "
        "in training mode, but the solver needs the same function in each step",
        solver);
  }
  if (!trace.effects.empty()) {
    fail(
        "{}: the function has a `host_call` or works with other ranks, which only a fixed number "
        "of steps can do",
        solver);
  }
  ir::Closure closure = trace.close(/*hoists=*/true);
  // The solution loses whatever history the function's result has lost.
  if (const ir::SharedCut cut = trace.cut_outside(trace.results[0], arguments)) {
    for (Tensor& x : closure.captured) {
      x = ir::perform(ir::Op::alias, {x});
      if (is_floating(x.dtype())) ir::Value::of(x).cut = joined(ir::Value::of(x).cut, cut);
    }
  }
  return closure;
}

void require_samples_apart(std::string_view solver, const ir::Closure& function,
                           const Tensors& arguments) {
  const Tensor& state = arguments.back();
  if (state.size(0) < 2 || has_samples_apart({function, arguments})) return;
  fail(
      "{}: the function mixes the entries of the first axis of {}, or has indices or a loop that "
      "may. "
      "But those entries are samples that are solved one by one{}. Give a single system a first "
      "axis of "
      "size 1. For many such systems, put the whole call of {} in `vmap`",
      solver, state.shape(), arguments.size() > 1 ? ", each at its own time" : "", solver);
}

Tensor rms_of_each(const Tensor& x) { return sqrt(mean(square(x), axes_of_sample(x), true)); }
Tensor max_of_each(const Tensor& x) { return max(abs(x), axes_of_sample(x), true); }
Tensor all_of_each(const Tensor& holds) { return all(holds, axes_of_sample(holds), true); }

double epsilon_of(DType dtype) { return dtype == DType::float64 ? DBL_EPSILON : FLT_EPSILON; }

}  // namespace glia::numerics
