// Lets a graph that was exported for a fixed number of samples take any number.
#include "compile/literal_trace.hpp"
#include "onnx/module.hpp"
#include "onnx/program.hpp"

#include <algorithm>
#include <unordered_set>

namespace glia::onnx {
namespace {

/// The nodes, but with each reshape of the data that starts with this size leaving it open.
std::vector<Node> with_open_reshapes(const Graph& graph, Integer batch) {
  std::unordered_map<std::string, Tensor> constants;
  std::unordered_set<std::string> from_data;
  for (const ValueInfo& input : graph.inputs) from_data.insert(input.name);
  const auto is_data = [&](const std::string& name) { return from_data.contains(name); };
  std::vector<Node> changed;
  for (Node node : graph.nodes) {
    if (!node.bodies.empty() || std::ranges::any_of(node.inputs, is_data))
      from_data.insert(node.outputs.begin(), node.outputs.end());
    const bool is_reshape = node.op == "Reshape" && node.inputs.size() == 2 &&
                            node.outputs.size() == 1 && is_data(node.inputs[0]);
    const Tensor given = is_reshape ? constants[node.inputs[1]] : Tensor();
    Shape shape = given.defined() ? Shape(given.to_vector<Integer>()) : Shape();
    if (!shape.empty() && shape[0] == batch && std::ranges::count(shape, 0) == 0) {
      shape[0] = std::ranges::count(shape, -1) > 0 ? 0 : -1;
      node.inputs[1] = node.outputs[0] + ".open_shape";
      node.attributes = Config::table();
      changed.push_back(
          {.op = "Constant", .outputs = {node.inputs[1]}, .value = integer_vector(shape)});
    }
    if (node.op == "Constant" && node.outputs.size() == 1) constants[node.outputs[0]] = node.value;
    changed.push_back(std::move(node));
  }
  return changed;
}

/// `squeeze()` without axes also takes away a batch axis of size 1. Gives it back to the outputs
/// that lack it, and says whether there are any.
bool restore_squeezed_batch(Graph& graph) {
  const auto squeezes_all = [](const Node& node) {
    return node.op == "Squeeze" && node.inputs.size() == 1 && !node.attributes.contains("axes");
  };
  if (std::ranges::none_of(graph.nodes, squeezes_all)) return false;
  bool is_changed = false;
  for (ValueInfo& output : graph.outputs) {
    if (!output.has_rank || (!output.shape.empty() && output.shape[0] <= 1)) continue;
    output.shape.insert(0, 1);
    output.axis_names.emplace(output.axis_names.begin());
    is_changed = true;
  }
  return is_changed;
}

bool is_in_trace(const Tensor& x) { return ir::Value::of(x).is_traced(); }

/// The results of a run on so many samples, and the inputs of each call that works on the data or
/// the cells, but for shapes that show in its result.
Tensors values_met(const Program& program, std::vector<TensorType> types, Integer count) {
  Tensors met;
  const auto observe = [&](const Call& call) {
    const std::string& op = call.node.op;
    const bool takes_shape = op == "Reshape" || op == "Expand" || op == "Resize";
    Tensors inputs;
    for (const Value& input : call.inputs) {
      for (const Tensor& x : input.sequence.value_or(Tensors{input.tensor})) {
        if (x.defined() && (inputs.empty() || !takes_shape || is_floating(x.dtype())))
          inputs.push_back(x);
      }
    }
    if (!call.node.bodies.empty() || std::ranges::any_of(inputs, is_in_trace))
      met.insert(met.end(), inputs.begin(), inputs.end());
  };
  for (TensorType& type : types) type.shape.insert(0, count);
  const ir::LiteralTrace trace([&](const Tensors& x) { return program.run_blank(x, observe); },
                               types);
  met.insert(met.end(), trace.results.begin(), trace.results.end());
  return met;
}

/// With one entry of each axis along which it repeats.
Tensor without_repeats(Tensor x) {
  for (Integer axis = 0; axis < x.rank(); ++axis) {
    if (ir::Value::of(x).strides[axis] == 0) x = slice(x, axis, 0, 1);
  }
  return x;
}

/// Whether `open` does to each of many samples what `fixed` does to each of its own. The samples
/// must stay apart, and each value must be the same but for one axis that grows with their count.
bool does_the_same(const Program& fixed, const Program& open,
                   const std::vector<TensorType>& samples, Integer batch) {
  if (!ir::keeps_samples_apart([&](const Tensors& x) { return open.run_blank(x); }, samples))
    return false;
  const Integer count = batch == 101 ? 103 : 101;
  const auto agree = [&](const Tensor& few, const Tensor& many) {
    if (few.rank() != many.rank() || is_in_trace(few) != is_in_trace(many)) return false;
    for (Integer axis = 0, grown = 0; axis < few.rank(); ++axis) {
      if (few.size(axis) == many.size(axis)) continue;
      if (++grown > 1 || few.size(axis) % batch != 0 || many.size(axis) % count != 0 ||
          few.size(axis) / batch != many.size(axis) / count)
        return false;
    }
    if (is_in_trace(few)) return true;
    const Tensor a = without_repeats(few), b = without_repeats(many);
    return a.type() == b.type() && std::ranges::equal(a.read<std::byte>(), b.read<std::byte>());
  };
  try {
    return std::ranges::equal(values_met(fixed, samples, batch), values_met(open, samples, count),
                              agree);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Config with_dynamic_batch(Config architecture) {
  const Program fixed(architecture);
  Program open = fixed;
  Graph& graph = open.graph;
  if (graph.inputs.empty() || !std::ranges::all_of(graph.inputs, &ValueInfo::has_fixed_samples))
    return architecture;
  const Integer batch = graph.inputs[0].shape[0];
  const bool is_squeezed = batch == 1 && restore_squeezed_batch(graph);
  for (std::vector<ValueInfo>* infos : {&graph.inputs, &graph.outputs}) {
    for (ValueInfo& info : *infos) {
      if (batch < 1 || info.shape.empty() || info.shape[0] != batch) return architecture;
      info.shape[0] = dynamic;
      info.axis_names[0] = "batch";
    }
  }
  std::vector<TensorType> samples;
  for (const ValueInfo& input : graph.inputs)
    samples.push_back({input.shape.range(1, input.shape.size()), input.dtype});

  if (is_squeezed) {
    architecture.set("batch", batch);
  } else if (!does_the_same(fixed, open, samples, batch)) {
    graph.nodes = with_open_reshapes(fixed.graph, batch);
    if (!does_the_same(fixed, open, samples, batch)) {
      graph.nodes = fixed.graph.nodes;
      const auto function = [&](const Tensors& x) { return fixed.run_blank(x); };
      if (batch > 1 && !ir::keeps_samples_apart(function, samples, batch)) return architecture;
      architecture.set("batch", batch);
    }
  }
  Config table = architecture["graph"];
  const Config changed = to_config(graph);
  for (const std::string& key : changed.keys()) table.set(key, changed[key]);
  return architecture.set("graph", table);
}

}  // namespace glia::onnx
