#include "autodiff/backward.hpp"

#include "autodiff/gradient_sum.hpp"
#include "core/fail.hpp"
#include "ir/custom.hpp"
#include "ir/loop.hpp"
#include "ir/observer.hpp"
#include "ir/padding.hpp"
#include "ir/share.hpp"
#include "ops/constants.hpp"
#include "ops/padded_rows.hpp"

#include <algorithm>
#include <memory_resource>
#include <unordered_map>

namespace glia::ir {
namespace {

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
  Sweep(const Tensors& ys, const Targets& targets) : paths_(ys, targets) {
    for (const auto& node : paths_.nodes()) {
      const bool is_view = node->op == Op::reshape || node->op == Op::permute;
      if (is_view && paths_.is_live(node->outputs.data())) find_twin(*node);
    }
  }

  void send(const void* key, const Tensor& gradient) {
    if (gradient.defined() && paths_.is_live(key)) sums_[key].add(gradient);
  }

  void run() {
    const Nodes& nodes = paths_.nodes();
    std::for_each(nodes.rbegin(), nodes.rend(), [&](const auto& node) { visit(node); });
    Observer::note_gradient_of({});
  }

  /// Once all terms have arrived.
  Tensor gradient(const void* key) {
    const auto entry = sums_.extract(key);
    Tensor total = entry.empty() ? Tensor() : entry.mapped().total();
    if (total.defined() && paths_.is_target(key)) sums_[key].add(total);
    return total;
  }

 private:
  /// A loop may make the same view anew in each round. The parts of its gradient meet in the first.
  void find_twin(const Node& view) {
    if (paths_.is_target(view.outputs.data())) return;
    std::vector<const Node*>& earlier =
        views_[first_twin(Paths::key_of(Value::of(view.inputs[0])))];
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

  void visit(const std::shared_ptr<Node>& node) {
    Tensors gradients;
    for (const Value& output : node->outputs) gradients.push_back(gradient(&output));
    if (std::ranges::none_of(gradients, &Tensor::defined)) return;
    paths_.refuse_inner_target(*node, are_defined(gradients));
    const std::vector<const void*> keys = Paths::keys_behind(*node);
    std::vector<bool> needs(keys.size());
    for (std::size_t i = 0; i < keys.size(); ++i) needs[i] = paths_.is_live(keys[i]);
    if (std::ranges::count(needs, true) == 0 && !is_always_live(*node)) return;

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
    Observer::note_gradient_of(primitive(node->op).name);
    const Tensors found =
        gradients_of(node->op, {node->attributes, inputs, outputs, gradients, needs});
    for (std::size_t i = 0; i < found.size(); ++i) send(keys[i], found[i]);
  }

  Paths paths_;
  std::pmr::monotonic_buffer_resource tables_;
  /// Of the targets, and of the values whose nodes are still to be visited.
  std::unordered_map<const void*, GradientSum> sums_;
  /// The distinct views of each value, and the first view that each later one equals.
  std::unordered_map<const void*, std::vector<const Node*>> views_;
  std::pmr::unordered_map<const void*, const void*> twins_{&tables_};
};

/// The rounds of such a loop suit the probes, and not what the transpose is applied to.
void refuse_loops_on(const Targets& probes, const Tensors& results) {
  const Paths paths(results, probes);
  for (const auto& node : paths.nodes()) {
    if (node->op != Op::loop || !node->attributes.as<Loop>().has_condition) continue;
    std::vector<bool> follows_probe;
    for (const Tensor& input : std::span(node->inputs).subspan(1))
      follows_probe.push_back(paths.is_live(&Value::of(input)));
    node->attributes.as<Loop>().spread(follows_probe, /*by_history=*/false);
    if (!follows_probe[0]) continue;
    fail(
        "a derivative rule of your own iterates on its vectors until a condition holds, so it "
        "serves only its own mode, forward or reverse; solve with `fixed_point` or "
        "`linalg::solve`");
  }
}

}  // namespace

std::vector<bool> are_defined(const Tensors& tensors) {
  std::vector<bool> found;
  found.reserve(tensors.size());
  for (const Tensor& x : tensors) found.push_back(x.defined());
  return found;
}

Tensors gradients_of(Op op, const Backward& at) {
  const Primitive& rules = primitive(op);
  if (op == Op::custom && !at.attributes.as<CustomGradient>().rule) {
    const auto tangents = [&](const Tensors& given) {
      return at.attributes.as<CustomGradient>().tangent(
          {at.attributes, at.inputs, at.outputs, given, are_defined(at.gradients)});
    };
    return transposed(tangents, at.inputs, at.needs, at.gradients);
  }
  if (rules.gradient != nullptr) return rules.gradient(at);
  if (rules.decompose == nullptr) fail("grad: {} has no gradient rule", rules.name);
  const auto decompose = [&](const Tensors& inputs) {
    const GradMode recording(true);
    return rules.decompose(at.attributes, inputs);
  };
  return propagate_through(decompose, at.inputs, at.needs, at.gradients);
}

Tensors transposed(const std::function<Tensors(const Tensors&)>& linear, const Tensors& likes,
                   const std::vector<bool>& needs, Tensors vectors) {
  // Ones, since a rule may refuse only the vectors that are not zero.
  Tensors probes(likes.size()), results;
  Targets targets;
  for (std::size_t i = 0; i < likes.size(); ++i) {
    if (needs[i]) targets.emplace_back(probes[i] = watch(constant(1, likes[i].type())));
  }
  {
    const GradMode recording(true);
    results = linear(probes);
  }
  vectors.resize(results.size());
  refuse_loops_on(targets, results);
  const Tensors found = propagate(results, vectors, targets);
  for (std::size_t i = 0, next = 0; i < probes.size(); ++i) {
    if (needs[i]) probes[i] = found[next++];
  }
  return probes;
}

Tensors propagate(const Tensors& ys, const Tensors& cotangents, const Targets& targets) {
  const WithinGradient within_gradient;
  Tensors roots = ys;
  for (std::size_t i = 0; i < ys.size(); ++i) {
    if (!cotangents[i].defined()) roots[i] = {};
  }
  Sweep sweep(roots, targets);
  for (std::size_t i = 0; i < ys.size(); ++i) {
    if (roots[i].defined()) sweep.send(Paths::key_of(Value::of(ys[i])), cotangents[i]);
  }
  sweep.run();
  Tensors gradients;
  for (const Target& target : targets) {
    const Tensor gradient =
        zeroed_padding(with_padding_like(sweep.gradient(Paths::key_of(target)), target.tensor()));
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
