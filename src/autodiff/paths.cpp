#include "autodiff/paths.hpp"

#include "core/fail.hpp"
#include "ir/custom.hpp"
#include "ir/history.hpp"
#include "ops/collectives.hpp"

#include <algorithm>
#include <atomic>

namespace glia::ir {
namespace {

void refuse_if_cut(const Tensor& y, const Targets& targets) {
  const SharedCut& cut = Value::of(y).cut;
  for (std::size_t i = 0; cut && i < targets.size(); ++i) {
    if (const auto found = cut->find(identity_of(targets[i])); found != cut->end()) {
      fail("grad: the result depends on target {}, but no gradient can reach that: {}", i,
           found->second);
    }
  }
}

}  // namespace

Paths::Paths(const Tensors& ys, const Targets& targets) {
  for (const Tensor& y : ys) {
    if (y.defined()) refuse_if_cut(y, targets);
  }
  std::uint64_t oldest = UINT64_MAX;
  for (const Target& target : targets) {
    targets_.insert(key_of(target));
    const bool is_parameter = target.parameter().defined();
    oldest = is_parameter ? 0 : std::min(oldest, Value::of(target.tensor()).node->serial);
  }
  nodes_ = nodes_behind(
      ys, [&](const Value& value) { return value.has_history && value.node->serial >= oldest; });
  live_.insert(targets_.begin(), targets_.end());
  for (const auto& node : nodes_) {
    if (std::ranges::none_of(keys_behind(*node), [&](const void* key) { return is_live(key); }) &&
        !is_always_live(*node) && inner_target(*node) == nullptr) {
      continue;
    }
    if (node->op == Op::read_parameter) refuse_outdated(*node);
    for (const Value& output : node->outputs) {
      if (output.has_history) live_.insert(&output);
    }
  }
}

const void* Paths::key_of(const Value& value) {
  if (value.node == nullptr || value.node->op != Op::read_parameter) return &value;
  return value.node->attributes.as<ParameterRead>().get();
}

const void* Paths::key_of(const Target& target) {
  return target.parameter().defined() ? target.parameter().id() : &Value::of(target.tensor());
}

std::vector<const void*> Paths::keys_behind(const Node& node) {
  std::vector<const void*> keys;
  for (const Tensor& input : node.inputs) keys.push_back(key_of(Value::of(input)));
  for (const ParameterRead& parameter : parameters_of(node)) keys.push_back(parameter.get());
  return keys;
}

void Paths::refuse_inner_target(const Node& node, const std::vector<bool>& needed) const {
  const Value* target = inner_target(node);
  if (target == nullptr || std::ranges::count(needed, true) == needed[output_index(*target)])
    return;
  fail(
      "grad: the target of {} is a result of a compiled or recomputed function, which has made "
      "another result from it. Take the gradient inside that function, or split it there",
      target->type);
}

/// A target among the node's outputs from which it has made another, in a way that it hides.
const Value* Paths::inner_target(const Node& node) const {
  if (node.op != Op::custom) return nullptr;
  const std::vector<bool>& leads_on = node.attributes.as<CustomGradient>().leads_on;
  for (std::size_t i = 0; i < leads_on.size(); ++i) {
    if (leads_on[i] && is_target(&node.outputs[i])) return &node.outputs[i];
  }
  return nullptr;
}

/// A parameter's value that is kept from one step to the next would get the later gradients too.
void Paths::refuse_outdated(Node& read) const {
  const ParameterRead& parameter = parameters_of(read)[0];
  if (!is_target(parameter.get()) || read.outputs[0].is_traced()) return;
  const std::uint64_t changed_at = parameter->changed_at;
  const bool has_served = std::atomic_ref(read.outputs[0].is_variable).exchange(true);
  if (has_served && read.serial < changed_at && changed_at <= nodes_.back()->serial) {
    fail(
        "grad: the result was computed from a value that a parameter of {} had before its "
        "update. Keep the `Parameter` and read it anew, or `detach` the old value",
        parameter->type);
  }
  if (Trace* trace = Trace::current())
    trace->assume([parameter, changed_at] { return parameter->changed_at == changed_at; });
}

bool is_always_live(const Node& node) {
  if (node.op == Op::custom) return node.attributes.as<CustomGradient>().is_always_live;
  return node.op == Op::collective && node.attributes.as<Collective>().is_always_live;
}

std::shared_ptr<const void> identity_of(const Target& target) {
  if (target.parameter().defined()) return CellState::of(target.parameter());
  return Value::handle(target.tensor());
}

}  // namespace glia::ir
