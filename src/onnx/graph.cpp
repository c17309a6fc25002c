#include "onnx/graph.hpp"

#include "core/fail.hpp"

#include <glia/ops/creation.hpp>

#include <algorithm>

namespace glia::onnx {
namespace {

Config list_of(const Names& names) { return Config::list({names.begin(), names.end()}); }

Config tensor_to_config(const Tensor& x) {
  Config config{{"dtype", std::string(to_string(x.dtype()))}, {"shape", x.shape()}};
  if (!is_floating(x.dtype())) return config.set("elements", Shape(x.to_vector<Integer>()));
  const std::vector<double> elements = x.to_vector<double>();
  return config.set("elements", Config::list({elements.begin(), elements.end()}));
}

Tensor tensor_from(const Config& config) {
  const DType dtype = parse_dtype(config.get<std::string>("dtype"));
  const Shape shape = config.get<Axes>("shape");
  if (is_floating(dtype))
    return tensor(config.get<std::vector<double>>("elements"), shape).to(dtype);
  const Shape whole = config.get<Axes>("elements");
  return tensor(std::vector(whole.begin(), whole.end()), shape).to(dtype);
}

Config node_to_config(const Node& node) {
  Config config{{"op", node.op}, {"in", list_of(node.inputs)}, {"out", list_of(node.outputs)}};
  if (!node.attributes.keys().empty()) config.set("attributes", node.attributes);
  if (node.value.defined()) config.set("value", tensor_to_config(node.value));
  Config bodies;
  for (std::size_t i = 0; i < node.bodies.size(); ++i) {
    bodies.set(node.body_names[i], to_config(node.bodies[i]));
  }
  return node.bodies.empty() ? config : config.set("bodies", bodies);
}

Node node_from(const Config& config) {
  Node node{config.get<std::string>("op"), names_from(config["in"]), names_from(config["out"])};
  if (const Config* attributes = config.find("attributes")) node.attributes = *attributes;
  if (const Config* value = config.find("value")) node.value = tensor_from(*value);
  if (const Config* bodies = config.find("bodies")) {
    node.body_names = bodies->keys();
    for (const std::string& name : node.body_names)
      node.bodies.push_back(graph_from((*bodies)[name]));
  }
  return node;
}

}  // namespace

Names names_from(const Config& list) {
  Names names;
  for (const Config& item : list.items()) names.push_back(item.as<std::string>());
  return names;
}

bool ValueInfo::takes(const Shape& given) const {
  return !has_rank || std::ranges::equal(shape, given, [](Integer own, Integer other) {
    return own == dynamic || own == other;
  });
}

bool ValueInfo::has_fixed_samples() const {
  return !shape.empty() &&
         std::all_of(shape.begin() + 1, shape.end(), [](Integer size) { return size > 0; });
}

std::string ValueInfo::describe_shape() const {
  if (!has_rank) return "any shape";
  std::string text;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const bool is_named = !axis_names.empty() && !axis_names[axis].empty();
    if (axis > 0) text += ", ";
    text += shape[axis] != dynamic ? std::to_string(shape[axis])
            : is_named             ? axis_names[axis]
                                   : "?";
  }
  return '[' + text + ']';
}

Config to_config(const std::vector<ValueInfo>& infos) {
  Config list = Config::list();
  for (const ValueInfo& info : infos) {
    Config entry{{"name", info.name}, {"dtype", std::string(to_string(info.dtype))}};
    Config sizes = Config::list();
    for (std::size_t axis = 0; axis < info.shape.size(); ++axis) {
      sizes.push_back(info.shape[axis] != dynamic ? Config(info.shape[axis])
                      : info.axis_names.empty()   ? Config("")
                                                  : Config(info.axis_names[axis]));
    }
    list.push_back(info.has_rank ? entry.set("shape", sizes) : entry);
  }
  return list;
}

std::vector<ValueInfo> infos_from(const Config& list) {
  std::vector<ValueInfo> infos;
  for (const Config& entry : list.items()) {
    ValueInfo& info =
        infos.emplace_back(ValueInfo{.name = entry.get<std::string>("name"),
                                     .dtype = parse_dtype(entry.get<std::string>("dtype")),
                                     .has_rank = entry.contains("shape")});
    if (!info.has_rank) continue;
    for (const Config& size : entry["shape"].items()) {
      const bool is_dynamic = size.kind() == Config::Kind::text;
      if (!is_dynamic && size.as<Integer>() < 0) size.refuse("a size must not be negative");
      info.shape.push_back(is_dynamic ? dynamic : size.as<Integer>());
      info.axis_names.push_back(is_dynamic ? size.as<std::string>() : "");
    }
  }
  return infos;
}

Config to_config(const Graph& graph) {
  Config nodes = Config::list();
  for (const Node& node : graph.nodes) nodes.push_back(node_to_config(node));
  return {
      {"inputs", to_config(graph.inputs)}, {"outputs", to_config(graph.outputs)}, {"nodes", nodes}};
}

Graph graph_from(const Config& table) {
  Graph graph{infos_from(table["inputs"]), infos_from(table["outputs"]), {}};
  for (const Config& node : table["nodes"].items()) graph.nodes.push_back(node_from(node));
  return graph;
}

}  // namespace glia::onnx
