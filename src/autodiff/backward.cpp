#include "autodiff/backward.hpp"

#include <glia/ops/elementwise.hpp>

#include "core/fail.hpp"
#include "ir/history.hpp"
#include "ops/collectives.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace glia::ir {
namespace {

void accumulate(Tensor& total, const Tensor& term) {
  total = total.defined() ? total + term : term;
}

bool is_always_live(const Node& node) {
  return node.op == Op::collective && node.attributes.as<Collective>().is_always_live;
}

/// Differentiates a primitive's decomposition in its place.
Tensors gradient_by_decomposition(const Primitive& rules, const Backward& backward) {
  // New aliases keep apart inputs that are one tensor, or that come from each other.
  Tensors inputs = backward.inputs;
  Targets targets;
  Tensors outputs;
  {
    const GradMode recording(true);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (backward.needs[i]) targets.emplace_back(inputs[i] = watch(inputs[i]));
    }
    outputs = rules.decompose(backward.attributes, inputs);
  }
  const Tensors found = propagate(outputs, backward.gradients, targets);
  Tensors gradients(inputs.size());
  for (std::size_t i = 0, next = 0; i < inputs.size(); ++i) {
    if (backward.needs[i]) gradients[i] = found[next++];
  }
  return gradients;
}

class Sweep {
 public:
  Sweep(const Tensors& ys, const Targets& targets) {
    for (const Target& target : targets) {
      if (target.parameter().defined()) {
        results_[target.parameter().id()];
        oldest_ = 0;
      } else {
        const Value& value = Value::of(target.tensor());
        results_[&value];
        live_.insert(&value);
        oldest_ = std::min(oldest_, value.node->serial);
      }
    }
    collect(ys);
    mark_live();
  }

  void send(const Tensor& to, const Tensor& gradient) {
    if (gradient.defined() && is_live(to)) accumulate(pending_[&Value::of(to)], gradient);
  }

  void run() {
    std::for_each(nodes_.rbegin(), nodes_.rend(), [&](const auto& node) { visit(node); });
  }

  Tensor result(const Target& target) const {
    const Parameter& parameter = target.parameter();
    return results_.at(parameter.defined() ? parameter.id() : &Value::of(target.tensor()));
  }

 private:
  bool is_live(const Tensor& tensor) const { return live_.contains(&Value::of(tensor)); }

  /// Finds the nodes behind `ys` that are not older than all targets, oldest first.
  void collect(const Tensors& ys) {
    std::unordered_set<const Node*> seen;
    const auto reach = [&](const Tensor& tensor) {
      const Value& value = Value::of(tensor);
      if (value.has_history && value.node->serial >= oldest_ && seen.insert(value.node).second) {
        nodes_.push_back(node_of(tensor));
      }
    };
    for (const Tensor& y : ys) reach(y);
    for (std::size_t next = 0; next < nodes_.size();) {
      for (const Tensor& input : nodes_[next++]->inputs) reach(input);
    }
    std::sort(nodes_.begin(), nodes_.end(), [](auto& a, auto& b) { return a->serial < b->serial; });
  }

  /// Where the gradient goes if the node reads a parameter that is a target.
  Tensor* parameter_result(const Node& node) {
    if (node.op != Op::read_parameter) return nullptr;
    const auto found = results_.find(node.attributes.as<ParameterRead>().get());
    return found == results_.end() ? nullptr : &found->second;
  }

  void mark_live() {
    for (const auto& node : nodes_) {
      const auto live = [&](const Tensor& input) { return is_live(input); };
      if (parameter_result(*node) == nullptr && !is_always_live(*node) &&
          std::none_of(node->inputs.begin(), node->inputs.end(), live)) {
        continue;
      }
      for (const Value& output : node->outputs) {
        if (output.has_history) live_.insert(&output);
      }
    }
  }

  void visit(const std::shared_ptr<Node>& node) {
    Tensors gradients(node->outputs.size());
    bool is_reached = false;
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      const auto entry = pending_.extract(&node->outputs[i]);
      if (entry.empty()) continue;
      is_reached = true;
      gradients[i] = entry.mapped();
      if (results_.contains(entry.key())) results_[entry.key()] = gradients[i];
    }
    if (!is_reached) return;
    if (Tensor* total = parameter_result(*node)) accumulate(*total, gradients[0]);

    std::vector<bool> needs;
    for (const Tensor& input : node->inputs) needs.push_back(is_live(input));
    if (std::ranges::count(needs, true) == 0 && !is_always_live(*node)) return;
    const Primitive& rules = primitive(node->op);
    if (rules.gradient == nullptr && rules.decompose == nullptr) {
      fail("grad: {} has no gradient rule", rules.name);
    }
    const Tensors outputs = outputs_of(node);
    const Backward backward{node->attributes, node->inputs, outputs, gradients, needs};
    const Tensors found = rules.gradient != nullptr ? rules.gradient(backward)
                                                    : gradient_by_decomposition(rules, backward);
    for (std::size_t i = 0; i < found.size(); ++i) send(node->inputs[i], found[i]);
  }

  std::uint64_t oldest_ = UINT64_MAX;
  std::vector<std::shared_ptr<Node>> nodes_;
  /// The values that depend on a target.
  std::unordered_set<const Value*> live_;
  /// The gradients of values whose nodes are still to be visited.
  std::unordered_map<const Value*, Tensor> pending_;
  /// By the target's value or cell.
  std::unordered_map<const void*, Tensor> results_;
};

}  // namespace

Tensors propagate(const Tensors& ys, const Tensors& cotangents, const Targets& targets) {
  Sweep sweep(ys, targets);
  for (std::size_t i = 0; i < ys.size(); ++i) sweep.send(ys[i], cotangents[i]);
  sweep.run();
  Tensors gradients;
  for (const Target& target : targets) gradients.push_back(sweep.result(target));
  return gradients;
}

}  // namespace glia::ir
