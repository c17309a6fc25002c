#include "autodiff/forward.hpp"

#include <glia/ops/elementwise.hpp>

#include "autodiff/backward.hpp"
#include "ir/custom.hpp"
#include "ir/share.hpp"
#include "ir/views.hpp"

#include <algorithm>
#include <unordered_map>

namespace glia::ir {
namespace {

void add_tangent(Tensor& total, const Tensor& term) {
  if (term.defined()) total = total.defined() ? total + term : term;
}

Tensors tangents_of_linear(Op op, const Forward& at) {
  Tensors inputs = at.inputs, totals(at.outputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (primitive(op).linearity == Linearity::in_all) {
      if (is_floating(inputs[i].dtype())) inputs[i] = or_zeros(at.tangents[i], inputs[i]);
    } else if (at.tangents[i].defined()) {
      inputs[i] = at.tangents[i];
      const Tensors terms = perform_all(op, inputs, at.attributes);
      for (std::size_t k = 0; k < terms.size(); ++k) add_tangent(totals[k], terms[k]);
      inputs[i] = at.inputs[i];
    }
  }
  return primitive(op).linearity == Linearity::in_all ? perform_all(op, inputs, at.attributes)
                                                      : totals;
}

Tensors tangents_of(Op op, const Forward& at) {
  const Primitive& rules = primitive(op);
  if (op == Op::custom && at.attributes.as<CustomGradient>().tangent)
    return at.attributes.as<CustomGradient>().tangent(at);
  if (rules.tangent != nullptr) return rules.tangent(at);
  if (rules.linearity != Linearity::none) return tangents_of_linear(op, at);
  if (rules.decompose != nullptr) {
    const auto decompose = [&](const Tensors& x) { return rules.decompose(at.attributes, x); };
    return with_tangents(decompose, at.inputs, at.tangents).second;
  }
  const auto gradients = [&](const Tensors& cotangents) {
    return gradients_of(
        op, {at.attributes, at.inputs, at.outputs, cotangents, are_defined(at.tangents)});
  };
  return transposed(gradients, at.outputs, at.needs, at.tangents);
}

}  // namespace

Tensors propagate_forward(const Tensors& ys, const Targets& targets, const Tensors& tangents,
                          Tensors* reached) {
  const WithinGradient within_gradient;
  const Paths paths(ys, targets);
  std::unordered_map<const void*, int> uses_left;
  for (const Tensor& y : ys) ++uses_left[Paths::key_of(Value::of(y))];
  for (const auto& node : paths.nodes()) {
    for (const void* key : Paths::keys_behind(*node)) ++uses_left[key];
  }
  std::unordered_map<const void*, Tensor> known;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const void* key = Paths::key_of(targets[i]);
    add_tangent(known[key], tangents[i]);
    if (reached != nullptr) reached->push_back(uses_left.contains(key) ? tangents[i] : Tensor());
  }
  for (const auto& node : paths.nodes()) {
    Tensors given;
    for (const void* key : Paths::keys_behind(*node)) {
      given.push_back(known[key]);
      if (--uses_left[key] == 0) known.erase(key);
    }
    std::vector<bool> needs;
    for (const Value& output : node->outputs)
      needs.push_back(output.has_history && uses_left.contains(&output));
    paths.refuse_inner_target(*node, needs);
    const bool moves = std::ranges::any_of(given, &Tensor::defined) || is_always_live(*node);
    if (!moves || node->op == Op::read_parameter) continue;
    const Tensors found =
        tangents_of(node->op, {node->attributes, node->inputs, outputs_of(node), given, needs});
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (needs[i]) add_tangent(known[&node->outputs[i]], found[i]);
    }
  }
  Tensors changes;
  for (const Tensor& y : ys) changes.push_back(known[Paths::key_of(Value::of(y))]);
  return changes;
}

std::pair<Tensors, Tensors> with_tangents(const std::function<Tensors(const Tensors&)>& function,
                                          Tensors inputs, const Tensors& tangents) {
  Targets targets;
  Tensors directions, results;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!tangents[i].defined()) continue;
    targets.emplace_back(inputs[i] = watch(inputs[i]));
    directions.push_back(tangents[i]);
  }
  {
    const GradMode recording(true);
    results = function(inputs);
  }
  return {results, propagate_forward(results, targets, directions)};
}

}  // namespace glia::ir
