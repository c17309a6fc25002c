#include "autodiff/mistakes.hpp"

#include <glia/ops.hpp>

#include "autodiff/backward.hpp"
#include "core/fail.hpp"
#include "ir/custom.hpp"
#include "ir/history.hpp"
#include "ir/sample_tracker.hpp"
#include "ops/indexing.hpp"

#include <algorithm>
#include <atomic>

namespace glia::ir {
namespace {

bool hides_history(const Node& node) {
  return node.op == Op::custom && !node.attributes.as<CustomGradient>().leads_on.empty();
}

/// For a tensor `x` that is not in the history of `ys`.
bool is_stray(const Tensor& x, const Tensors& ys, const Nodes& history) {
  const Node& maker = *Value::of(x).node;
  if (maker.op == Op::input) return false;  // A compiled function checks its arguments itself.
  if (!history.empty() && maker.serial > history.back()->serial) return true;
  if (maker.op == Op::alias) {
    // A watched tensor is a variable of its own, unless the original was used in its place.
    const auto is_original = [&](const Tensor& input) {
      return Value::handle(input) == Value::handle(maker.inputs[0]);
    };
    return std::ranges::any_of(history, [&](const auto& node) {
      return node->op != Op::alias && std::ranges::any_of(node->inputs, is_original);
    });
  }
  const Ancestors used = ancestors_of(ys);
  return std::ranges::any_of(ancestors_of({x}),
                             [&](auto& source) { return used.contains(source); });
}

bool is_proven_apart(const Tensor& y, const Tensor& x, const std::string& complaint) {
  const Paths paths({y}, {x});
  for (const auto& node : paths.nodes()) {
    if (primitive(node->op).communicates && paths.is_live(&Value::of(node->inputs[0])))
      throw Error(complaint);
  }
  SampleTracker tracker({x}, SampleTracker::Counts::gradients);
  return tracker.follow_all({y}) && (!tracker.has_samples(y) || tracker.has_row_per_sample(y));
}

/// Whether the gradient of the chosen samples of `y` reaches any other sample of `x`.
Tensor leaks(const Tensor& y, const Tensor& x, const Tensor& is_chosen) {
  const std::int64_t count = y.size(0);
  const Tensor by_row = reshape(is_chosen, {count, 1});
  // Uneven weights, so that outputs with a constant sum do not cancel.
  const Tensor weights = reshape(2 + sin(arange(y.numel(), DType::float64)), {count, -1});
  const Tensor cotangent = reshape(where(by_row, weights, 0), y.shape()).to(y.dtype());
  const Tensor gradient = propagate({y}, {cotangent.to(y.device())}, {x})[0];
  if (!gradient.defined()) return tensor({false}, {});
  return max(where(by_row, 0, abs(reshape(gradient.to(Device::cpu()), {count, -1}))) > 0);
}

}  // namespace

void refuse_stray_targets(std::string_view operation, const Tensors& ys, const Targets& targets,
                          const Tensors& gradients) {
  std::optional<Nodes> history;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const Tensor& x = targets[i].tensor();
    if (!x.defined()) continue;
    // A derivative by a variable may well not depend on that any more.
    const std::atomic_ref is_variable(Value::of(x).is_variable);
    if (gradients[i].defined()) is_variable = true;
    if (is_variable) continue;
    if (!history) history = history_of(ys);
    const bool is_sibling = std::ranges::count(*history, node_of(x)) > 0;
    if ((!is_sibling || hides_history(*node_of(x))) && is_stray(x, ys, *history)) {
      fail(
          "{}: the result was not computed from the target of {}, which is a slice or copy of what "
          "was used. Take the derivative by the original, or compute the result from the target",
          operation, x.type());
    }
  }
}

Tensor requiring_samples_apart(const Tensor& result, const Tensor& y, const Tensor& x,
                               const std::string& complaint) {
  const std::int64_t count = y.size(0);
  if (count < 2 || !has_history(y) || is_proven_apart(y, x, complaint)) return result;
  // Any two samples differ in some bit of their numbers.
  Tensors found;
  for (std::int64_t bit = 1; bit < count; bit *= 2) {
    const NoGrad no_grad;
    const Tensor is_set = mod(arange(count), 2 * bit) >= bit;
    found.insert(found.end(), {leaks(y, x, is_set), leaks(y, x, logical_not(is_set))});
  }
  return requiring(result, logical_not(max(stack(found))), complaint);
}

}  // namespace glia::ir
