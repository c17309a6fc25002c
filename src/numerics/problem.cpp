#include "numerics/problem.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include "autodiff/mistakes.hpp"
#include "core/fail.hpp"
#include "ir/sample_tracker.hpp"

#include <algorithm>
#include <cfloat>

namespace glia::numerics {
namespace {

Axes axes_of_sample(const Tensor& x) { return identity_order(x.rank()).range(1, x.rank()); }

enum class Samples : std::uint8_t { apart, mixed, unsure };

/// Judges by the operations alone, so it also sees a coupling that is idle at the start.
Samples samples_in(const ir::NestedTrace& trace) {
  ir::SampleTracker tracker(trace.stand_ins, /*by_gradients=*/true);
  for (const auto& node : trace.nodes()) {
    if (tracker.follow(*node, ir::sources_of(*node))) continue;
    // Indices may keep within each sample, and a loop may only ask whether any sample goes on.
    constexpr std::array plain{ir::Op::reduce, ir::Op::slice, ir::Op::place, ir::Op::matmul};
    const bool takes_samples =
        node->op == ir::Op::take && node->inputs[0].size(1) == trace.stand_ins[0].size(0);
    const bool is_plain = std::ranges::count(plain, node->op) > 0 || takes_samples ||
                          ir::primitive(node->op).form == ir::Form::elementwise;
    const bool has_loops = std::ranges::count(trace.nodes(), ir::Op::loop, &ir::Node::op) > 0;
    return is_plain && (is_floating(node->outputs[0].type.dtype) || !has_loops) ? Samples::mixed
                                                                                : Samples::unsure;
  }
  const Tensor& result = trace.results[0];
  return !tracker.has_samples(result) || tracker.has_row_per_sample(result) ? Samples::apart
                                                                            : Samples::mixed;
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

Tensor requiring_samples_apart(std::string_view solver, const ir::Closure& function,
                               Tensors arguments) {
  Tensor state = arguments.back();
  const Samples samples = state.size(0) < 2 ? Samples::apart : samples_in({function, arguments});
  if (samples == Samples::apart) return state;
  const std::string complaint = fmt::format(
      "{}: the function mixes the entries of the first axis of {}, but those are samples that are "
      "solved one by one{}. Give a single system a first axis of size 1, or write the function for "
      "one sample and use `vmap`",
      solver, state.shape(), arguments.size() > 1 ? ", each at its own time" : "");
  if (samples == Samples::mixed) throw Error(complaint);
  // Near the state, since many couplings vanish at a state such as zeros.
  for (Tensor& x : arguments) {
    const Tensor nudge = reshape(2 + sin(arange(x.numel(), DType::float64)), x.shape());
    x = watch(detach(x + 1e-3 * (1 + abs(x)) * nudge.to(x.dtype()).to(x.device())));
  }
  const Tensor result = function(arguments)[0];
  for (const Tensor& x : arguments)
    state = ir::requiring_samples_apart(state, result, x, complaint);
  return state;
}

Tensor rms_of_each(const Tensor& x) { return sqrt(mean(square(x), axes_of_sample(x), true)); }
Tensor max_of_each(const Tensor& x) { return max(abs(x), axes_of_sample(x), true); }
Tensor all_of_each(const Tensor& holds) { return all(holds, axes_of_sample(holds), true); }

double epsilon_of(DType dtype) { return dtype == DType::float64 ? DBL_EPSILON : FLT_EPSILON; }

}  // namespace glia::numerics
