#include "autodiff/backward.hpp"

#include "autodiff/gradient_sum.hpp"
#include "core/fail.hpp"
#include "ir/custom.hpp"
#include "ir/history.hpp"
#include "ir/observer.hpp"
#include "ir/padding.hpp"
#include "ir/share.hpp"
#include "ir/trace.hpp"
#include "ops/collectives.hpp"
#include "ops/padded_rows.hpp"

#include <algorithm>
#include <atomic>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

namespace glia::ir {
namespace {

/// Differentiates a primitive's decomposition in its place.
Tensors gradient_by_decomposition(const Primitive& rules, const Backward& backward) {
  const auto decompose = [&](const Tensors& inputs) {
    const GradMode recording(true);
    return rules.decompose(backward.attributes, inputs);
  };
  return propagate_through(decompose, backward.inputs, backward.needs, backward.gradients);
}

/// All reads of a parameter share its key, and with that one gradient.
const void* key_of(const Value& value) {
  if (value.node == nullptr || value.node->op != Op::read_parameter) return &value;
  return value.node->attributes.as<ParameterRead>().get();
}

const void* key_of(const Target& target) {
  return target.parameter().defined() ? target.parameter().id() : &Value::of(target.tensor());
}

/// Padded rows may hold NaN, as the direction of an edge of length 0 does, and 0 times that would
/// spoil a weight's gradient. Sums and products leave out the padding that a gradient knows of, but
/// other kernels need zeros there. Gives the inputs for the node's rule.
Tensors shield_from_padding(const Node& node, const Tensors& outputs, Tensors& gradients) {
  const Form form = primitive(node.op).form;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    gradients[i] = with_padding_like(gradients[i], outputs[i]);
    if (form == Form::opaque || node.op == Op::custom) gradients[i] = zeroed_padding(gradients[i]);
  }
  Tensors inputs = node.inputs;
  if (form != Form::opaque || node.op == Op::place) return inputs;
  for (Tensor& input : inputs) {
    if (is_floating(input.dtype())) input = zeroed_padding(input);
  }
  return inputs;
}

class Sweep {
 public:
  Sweep(const Tensors& ys, const Targets& targets) {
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
      if (!must_visit(*node, needs_of(*node)) && inner_target(*node) == nullptr) continue;
      if (node->op == Op::read_parameter) refuse_outdated(*node);
      for (const Value& output : node->outputs) {
        if (output.has_history) live_.insert(&output);
      }
      if (node->op == Op::reshape || node->op == Op::permute) find_twin(*node);
    }
  }

  void send(const void* key, const Tensor& gradient) {
    if (gradient.defined() && live_.contains(key)) sums_[key].add(gradient);
  }

  void run() {
    std::for_each(nodes_.rbegin(), nodes_.rend(), [&](const auto& node) { visit(node); });
    Observer::note_gradient_of({});
  }

  /// Once all terms have arrived.
  Tensor gradient(const void* key) {
    const auto entry = sums_.extract(key);
    Tensor total = entry.empty() ? Tensor() : entry.mapped().total();
    if (total.defined() && targets_.contains(key)) sums_[key].add(total);
    return total;
  }

 private:
  /// Where the node's gradients go: to its inputs, and then to its parameters.
  static std::vector<const void*> keys_behind(const Node& node) {
    std::vector<const void*> keys;
    for (const Tensor& input : node.inputs) keys.push_back(key_of(Value::of(input)));
    for (const ParameterRead& parameter : parameters_of(node)) keys.push_back(parameter.get());
    return keys;
  }

  std::vector<bool> needs_of(const Node& node) const {
    std::vector<bool> needs;
    for (const void* key : keys_behind(node)) needs.push_back(live_.contains(key));
    return needs;
  }

  static bool must_visit(const Node& node, const std::vector<bool>& needs) {
    return std::ranges::count(needs, true) > 0 || is_always_live(node);
  }

  /// A loop may make the same view anew in each round. The parts of its gradient meet in the first.
  void find_twin(const Node& view) {
    if (targets_.contains(view.outputs.data())) return;
    std::vector<const Node*>& earlier = views_[first_twin(key_of(Value::of(view.inputs[0])))];
    for (const Node* other : earlier) {
      if (other->op != view.op || other->attributes != view.attributes) continue;
      twins_[view.outputs.data()] = other->outputs.data();
      return;
    }
    earlier.push_back(&view);
  }

  const void* first_twin(const void* key) const {
    const auto found = twins_.find(key);
    return found == twins_.end() ? key : found->second;
  }

  /// A target among the node's outputs from which it has made another, in a way that it hides.
  const Value* inner_target(const Node& node) const {
    if (node.op != Op::custom) return nullptr;
    const std::vector<bool>& leads_on = node.attributes.as<CustomGradient>().leads_on;
    for (std::size_t i = 0; i < leads_on.size(); ++i) {
      if (leads_on[i] && targets_.contains(&node.outputs[i])) return &node.outputs[i];
    }
    return nullptr;
  }

  /// A parameter's value that is kept from one step to the next would get the later gradients too.
  void refuse_outdated(Node& read) const {
    const ParameterRead& parameter = parameters_of(read)[0];
    if (!targets_.contains(parameter.get()) || read.outputs[0].is_traced()) return;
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

  void visit(const std::shared_ptr<Node>& node) {
    Tensors gradients;
    for (const Value& output : node->outputs) gradients.push_back(gradient(&output));
    if (std::ranges::none_of(gradients, &Tensor::defined)) return;
    if (const Value* target = inner_target(*node);
        target != nullptr && std::ranges::count_if(gradients, &Tensor::defined) >
                                 (gradients[output_index(*target)].defined() ? 1 : 0)) {
      fail(
          "grad: the target of {} is a result of a compiled or recomputed function, which has made "
          "another result from it. Take the gradient inside that function, or split it there",
          target->type);
    }
    const std::vector<bool> needs = needs_of(*node);
    if (!must_visit(*node, needs)) return;

    const std::vector<const void*> keys = keys_behind(*node);
    const Tensors outputs = outputs_of(node);
    const Tensors inputs = shield_from_padding(*node, outputs, gradients);
    if (node->op == Op::slice) {
      return sums_[first_twin(keys[0])].add(node->attributes.as<Pieces>(), gradients);
    }
    // An exported graph must be the same for all sizes.
    if (node->op == Op::take && !Trace::is_literal() &&
        4 * gradients[0].numel() < node->inputs[0].numel()) {
      return sums_[first_twin(keys[0])].add_rows(node->inputs, gradients[0]);
    }
    const Primitive& rules = primitive(node->op);
    if (rules.gradient == nullptr && rules.decompose == nullptr) {
      fail("grad: {} has no gradient rule", rules.name);
    }
    Observer::note_gradient_of(rules.name);
    const Backward backward{node->attributes, inputs, outputs, gradients, needs};
    const Tensors found = rules.gradient != nullptr ? rules.gradient(backward)
                                                    : gradient_by_decomposition(rules, backward);
    for (std::size_t i = 0; i < found.size(); ++i) send(keys[i], found[i]);
  }

  /// Those behind the results that are not older than all targets, oldest first.
  Nodes nodes_;
  std::unordered_set<const void*> targets_;
  std::pmr::monotonic_buffer_resource tables_;
  /// The targets, and the values that depend on one.
  std::pmr::unordered_set<const void*> live_{&tables_};
  /// Of the targets, and of the values whose nodes are still to be visited.
  std::unordered_map<const void*, GradientSum> sums_;
  /// The distinct views of each value, and the first view that each later one equals.
  std::unordered_map<const void*, std::vector<const Node*>> views_;
  std::pmr::unordered_map<const void*, const void*> twins_{&tables_};
};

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

bool is_always_live(const Node& node) {
  if (node.op == Op::custom) return node.attributes.as<CustomGradient>().is_always_live;
  return node.op == Op::collective && node.attributes.as<Collective>().is_always_live;
}

std::shared_ptr<const void> identity_of(const Target& target) {
  if (target.parameter().defined()) return CellState::of(target.parameter());
  return Value::handle(target.tensor());
}

Tensors propagate(const Tensors& ys, const Tensors& cotangents, const Targets& targets) {
  const WithinGradient within_gradient;
  Sweep sweep(ys, targets);
  for (std::size_t i = 0; i < ys.size(); ++i) {
    if (cotangents[i].defined()) refuse_if_cut(ys[i], targets);
    sweep.send(key_of(Value::of(ys[i])), cotangents[i]);
  }
  sweep.run();
  Tensors gradients;
  for (const Target& target : targets) {
    const Tensor gradient =
        zeroed_padding(with_padding_like(sweep.gradient(key_of(target)), target.tensor()));
    gradients.push_back(target.parameter().defined() ? without_padding(gradient) : gradient);
  }
  return gradients;
}

Tensors propagate_through(const std::function<Tensors(const Tensors&)>& function, Tensors inputs,
                          const std::vector<bool>& needs, const Tensors& cotangents,
                          Targets targets) {
  std::size_t next = targets.size();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    // New aliases keep apart inputs that are one tensor, or that come from each other.
    if (needs[i]) targets.emplace_back(inputs[i] = watch(inputs[i]));
  }
  const Tensors found = propagate(function(inputs), cotangents, targets);
  Tensors gradients(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (needs[i]) gradients[i] = found[next++];
  }
  return gradients;
}

}  // namespace glia::ir
