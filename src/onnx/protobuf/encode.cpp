#include "onnx/protobuf/codec.hpp"

namespace glia::onnx {
namespace {

void put(const Tensor& values, proto::TensorProto& message) {
  message.set_data_type(element_type(values.dtype()).code);
  for (const Integer size : values.shape()) message.add_dims(size);
  const View<const std::byte> bytes = values.read<std::byte>();
  message.mutable_raw_data()->assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

void put(const ValueInfo& info, proto::ValueInfoProto& message) {
  message.set_name(info.name);
  auto& type = *message.mutable_type()->mutable_tensor_type();
  type.set_elem_type(element_type(info.dtype).code);
  if (!info.has_rank) return;
  proto::TensorShapeProto& shape = *type.mutable_shape();
  for (std::size_t axis = 0; axis < info.shape.size(); ++axis) {
    auto& size = *shape.add_dim();
    if (info.shape[axis] != dynamic) {
      size.set_dim_value(info.shape[axis]);
    } else if (!info.axis_names[axis].empty()) {
      size.set_dim_param(info.axis_names[axis]);
    }
  }
}

/// An export has only texts, integers and lists of integers.
void put(const Config& value, proto::AttributeProto& message) {
  if (value.kind() == Config::Kind::text) {
    message.set_type(proto::AttributeProto::STRING);
    message.set_s(value.as<std::string>());
  } else if (value.kind() == Config::Kind::list) {
    message.set_type(proto::AttributeProto::INTS);
    for (const Integer each : value.as<Axes>()) message.add_ints(each);
  } else {
    message.set_type(proto::AttributeProto::INT);
    message.set_i(value.as<Integer>());
  }
}

void put(const Graph& graph, const std::string& name, proto::GraphProto& message);

void put(const Node& node, proto::NodeProto& message) {
  message.set_op_type(node.op);
  // Runtimes name a node in their errors, so an export's checks say their cause there.
  if (node.outputs[0].find(' ') != std::string::npos) message.set_name(node.outputs[0]);
  for (const std::string& input : node.inputs) message.add_input(input);
  for (const std::string& output : node.outputs) message.add_output(output);
  for (const std::string& key : node.attributes.keys()) {
    proto::AttributeProto& attribute = *message.add_attribute();
    attribute.set_name(key);
    put(node.attributes[key], attribute);
  }
  for (std::size_t i = 0; i < node.bodies.size(); ++i) {
    proto::AttributeProto& attribute = *message.add_attribute();
    attribute.set_name(node.body_names[i]);
    attribute.set_type(proto::AttributeProto::GRAPH);
    put(node.bodies[i], node.outputs[0], *attribute.mutable_g());
  }
  if (!node.value.defined()) return;
  proto::AttributeProto& attribute = *message.add_attribute();
  attribute.set_name("value");
  attribute.set_type(proto::AttributeProto::TENSOR);
  put(node.value, *attribute.mutable_t());
}

void put(const Graph& graph, const std::string& name, proto::GraphProto& message) {
  message.set_name(name);
  for (const ValueInfo& input : graph.inputs) put(input, *message.add_input());
  for (const ValueInfo& output : graph.outputs) put(output, *message.add_output());
  for (const Node& node : graph.nodes) put(node, *message.add_node());
}

}  // namespace

std::string encode(const File& file) {
  proto::ModelProto model;
  model.set_ir_version(8);
  model.set_producer_name(file.producer);
  model.add_opset_import()->set_version(file.opset);
  for (const auto& [key, text] : file.notes) {
    proto::StringStringEntryProto& entry = *model.add_metadata_props();
    entry.set_key(key);
    entry.set_value(text);
  }
  proto::GraphProto& graph = *model.mutable_graph();
  put(file.graph, "main", graph);
  for (const Initializer& initializer : file.initializers) {
    proto::TensorProto& message = *graph.add_initializer();
    message.set_name(initializer.name);
    put(initializer.values, message);
  }
  if (const std::size_t size = model.ByteSizeLong(); size > INT32_MAX) {
    fail("the model takes {} bytes, and an ONNX file holds at most 2 GiB", size);
  }
  return model.SerializeAsString();
}

}  // namespace glia::onnx
