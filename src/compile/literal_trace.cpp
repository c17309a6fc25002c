#include "compile/literal_trace.hpp"

#include <glia/autodiff.hpp>

#include "ir/loop.hpp"
#include "ops/replicas.hpp"

#include <algorithm>
#include <unordered_set>

namespace glia::ir {

LiteralTrace::LiteralTrace(const Function& function, const std::vector<TensorType>& types) {
  for (const TensorType& type : types) {
    arguments.push_back(traced_input({type.dtype, dense(type.shape)}, type.device));
  }
  {
    const GradMode history(true);
    const ReplicaScope alone(nullptr);
    Trace trace(/*is_literal=*/true);
    results = function(arguments);
    cells = std::move(trace.cells);
  }
  std::unordered_set<const Node*> seen;
  const auto reach = [&](std::span<const Tensor> values) {
    for (const Tensor& value : values) {
      const Node* node = maker_of(value);
      if (node != nullptr && seen.insert(node).second) nodes.push_back(node);
    }
  };
  reach(results);
  for (std::size_t next = 0; next < nodes.size();) reach(sources_of(*nodes[next++]));
  std::ranges::sort(nodes, {}, &Node::serial);
  for (const Node* node : nodes) {
    if (node->op != Op::loop) continue;
    const auto& loop = node->attributes.as<Loop>();
    bodies.emplace_back(
        node, LiteralTrace([&](const Tensors& x) { return loop.round(x); }, loop.body->inputs));
  }
}

const LiteralTrace& LiteralTrace::body_of(const Node& loop) const {
  return std::ranges::find_if(bodies, [&](const auto& each) { return each.first == &loop; })
      ->second;
}

const Node* LiteralTrace::maker_of(const Tensor& x) const {
  const Node* node = Value::of(x).node;
  return node != nullptr && node->op != Op::input && node->serial >= first_serial_ ? node : nullptr;
}

}  // namespace glia::ir
