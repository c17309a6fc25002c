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
std::string Writer::add(const std::string& key, Node node) {
  std::string& name = known_[key];
  if (name.empty() || key.empty()) {
    name = unused_name(fmt::format("{}_{}", node.op, nodes_.size()));
    node.outputs = {name};
    nodes_.push_back(std::move(node));
  }
  return name;
}

std::string Writer::emit(const std::string& op, const Names& inputs, const Config& attributes) {
  const Config key{{op, Config::list({inputs.begin(), inputs.end()})}, {"attributes", attributes}};
  return add(to_string(key), {.op = op, .inputs = inputs, .attributes = attributes});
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

File Writer::finish(std::vector<ValueInfo> inputs, std::vector<ValueInfo> outputs,
                    const Names& results) && {
  std::set<std::string> needed;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    nodes_.push_back({"Identity", {results[i]}, {outputs[i].name}});
    needed.insert(outputs[i].name);
  }
  std::for_each(nodes_.rbegin(), nodes_.rend(), [&](const Node& node) {
    if (needed.contains(node.outputs[0])) needed.insert(node.inputs.begin(), node.inputs.end());
  });
  std::erase_if(nodes_, [&](const Node& node) { return !needed.contains(node.outputs[0]); });
  std::erase_if(weights_, [&](const Initializer& weight) { return !needed.contains(weight.name); });
  return {written_opset,
          {std::move(inputs), std::move(outputs), std::move(nodes_)},
          std::move(weights_),
          {},
          std::string(own_producer)};
}

}  // namespace glia::onnx
