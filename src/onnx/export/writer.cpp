#include "onnx/export/writer.hpp"

#include "core/output_file.hpp"
#include "onnx/interpreter.hpp"

#include <algorithm>

namespace glia::onnx {

std::string Writer::unused_name(const std::string& stem) {
  std::string name = stem;
  while (!taken_.insert(name).second) name += '_';
  return name;
}

/// Nodes with one key are the same, unless it is empty.
std::string Writer::add(const std::string& key, Node node, const std::string& stem) {
  std::string& name = known_[key];
  if (name.empty() || key.empty()) {
    name = unused_name(fmt::format("{}_{}", stem.empty() ? node.op : stem, taken_.size()));
    node.outputs = {name};
    nodes_.push_back(std::move(node));
  }
  return name;
}

std::string Writer::emit(const std::string& op, const Names& inputs, const Config& attributes) {
  const Config key{{op, Config::list({inputs.begin(), inputs.end()})}, {"attributes", attributes}};
  return add(to_string(key), {.op = op, .inputs = inputs, .attributes = attributes});
}

std::string Writer::check(const std::string& faults, const std::string& complaint) {
  return add("check of " + faults, {.op = "Gather", .inputs = {integers({0}), faults}},
             complaint + " - check");
}

std::string Writer::constant(const Tensor& values) {
  constexpr Integer most_compared = 1 << 16;
  const Tensor stored = values.to(Device::cpu()).to(written_dtype(values.dtype()));
  std::string key;
  if (stored.numel() <= most_compared)
    key = to_string(stored.type()).append(io::as_text(stored.read<std::byte>().span()));
  return add(key, {.op = "Constant", .value = stored});
}

std::string Writer::integers(const Shape& values) { return constant(integer_vector(values)); }

std::string Writer::cast(const std::string& x, DType from, DType to) {
  if (written_dtype(from) == written_dtype(to)) return x;
  return emit("Cast", {x}, {{"to", element_type(written_dtype(to)).code}});
}

std::string Writer::weight(const std::string& name, const Tensor& values) {
  weights_.push_back(
      {unused_name(name), values.to(Device::cpu()).to(written_dtype(values.dtype()))});
  return weights_.back().name;
}

Names Writer::emit(Node node, std::size_t outputs) {
  while (node.outputs.size() < outputs)
    node.outputs.push_back(unused_name(fmt::format("{}_{}", node.op, taken_.size())));
  return nodes_.emplace_back(std::move(node)).outputs;
}

Graph Writer::subgraph(const std::function<Graph()>& write) {
  std::vector<Node> outer = std::exchange(nodes_, {});
  std::map<std::string, std::string> known = known_;
  Graph graph = write();
  Names results;
  for (ValueInfo& output : graph.outputs)
    results.push_back(
        std::exchange(output.name, unused_name(fmt::format("next_{}", taken_.size()))));
  complete(graph, results);
  nodes_ = std::move(outer);
  known_ = std::move(known);
  return graph;
}

std::set<std::string> Writer::complete(Graph& graph, const Names& results) {
  std::set<std::string> needed;
  for (std::size_t i = 0; i < results.size(); ++i) {
    nodes_.push_back({"Identity", {results[i]}, {graph.outputs[i].name}});
    needed.insert(graph.outputs[i].name);
  }
  const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
  for (auto node = nodes_.end(); node != nodes_.begin();) {
    --node;
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    needed.insert(node->inputs.begin(), node->inputs.end());
    for (const Graph& body : node->bodies) {
      for (const std::string_view name : names_read_by(body)) needed.emplace(name);
    }
    graph.nodes.push_back(std::move(*node));
  }
  std::ranges::reverse(graph.nodes);
  return needed;
}

File Writer::finish(std::vector<ValueInfo> inputs, std::vector<ValueInfo> outputs,
                    const Names& results) && {
  Graph graph{std::move(inputs), std::move(outputs)};
  const std::set<std::string> needed = complete(graph, results);
  std::erase_if(weights_, [&](const Initializer& weight) { return !needed.contains(weight.name); });
  return {written_opset, std::move(graph), std::move(weights_), {}, std::string(own_producer)};
}

}  // namespace glia::onnx
