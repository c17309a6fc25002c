#include "nn/onnx/literal_trace.hpp"

#include <glia/autodiff.hpp>

#include "ops/replicas.hpp"

#include <algorithm>
#include <unordered_set>

namespace glia::onnx {

LiteralTrace::LiteralTrace(const Function& function, const std::vector<TensorType>& types) {
  for (const TensorType& type : types) {
    arguments.push_back(ir::traced_input({type.dtype, dense(type.shape)}, type.device));
  }
  {
    const GradMode history(true);
    const ir::ReplicaScope alone(nullptr);
    ir::Trace trace(/*is_literal=*/true);
    results = function(arguments);
    cells = std::move(trace.cells);
  }
  std::unordered_set<const ir::Node*> seen;
  const auto reach = [&](std::span<const Tensor> values) {
    for (const Tensor& value : values) {
      const ir::Node* node = maker_of(value);
      if (node != nullptr && seen.insert(node).second) nodes.push_back(node);
    }
  };
  reach(results);
  for (std::size_t next = 0; next < nodes.size();) reach(sources_of(*nodes[next++]));
  std::ranges::sort(nodes, {}, &ir::Node::serial);
}

const ir::Node* LiteralTrace::maker_of(const Tensor& x) const {
  const ir::Node* node = ir::Value::of(x).node;
  return node != nullptr && node->op != ir::Op::input && node->serial >= first_serial_ ? node
                                                                                       : nullptr;
}

std::span<const Tensor> sources_of(const ir::Node& node) {
  const std::span inputs(node.inputs);
  return ir::primitive(node.op).form == ir::Form::alias ? inputs.last(node.outputs.size()) : inputs;
}

}  // namespace glia::onnx
