#include "onnx/protobuf/codec.hpp"

#include <google/protobuf/unknown_field_set.h>

#include <set>

namespace glia::onnx {
namespace {

using Attribute = proto::AttributeProto;

template <class Entries>
Notes notes_in(const Entries& entries) {
  Notes notes;
  for (const auto& entry : entries) notes[entry.key()] = entry.value();
  return notes;
}

/// The `metadata_props` of a message, by the number of that field, which ONNX 1.12 does not know.
template <class Message>
Notes later_notes(const Message& message, int number) {
  google::protobuf::UnknownFieldSet fields;
  if (!fields.ParseFromString(message.SerializeAsString())) return {};
  std::vector<proto::StringStringEntryProto> entries;
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() != number ||
        field.type() != google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
      continue;
    if (!entries.emplace_back().ParseFromString(field.length_delimited())) entries.pop_back();
  }
  return notes_in(entries);
}

/// The first `size` bytes of each number. Narrow types are stored in wider fields.
template <class Numbers>
std::string low_bytes(const Numbers& numbers, std::size_t size) {
  std::string bytes;
  for (const auto& number : numbers)
    bytes.append(reinterpret_cast<const char*>(&number), std::min(size, sizeof number));
  return bytes;
}

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

class Decoder {
 public:
  explicit Decoder(const TensorReader& read) : read_(read) {}

  Tensor tensor_of(const proto::TensorProto& message) const {
    const std::size_t size = element_type(Integer{message.data_type()}).size;
    const std::string listed =
        low_bytes(message.float_data(), size) + low_bytes(message.double_data(), size) +
        low_bytes(message.int32_data(), size) + low_bytes(message.int64_data(), size);
    return read_({message.name(), message.data_type(),
                  std::vector<Integer>(message.dims().begin(), message.dims().end()),
                  message.has_raw_data() ? message.raw_data() : listed,
                  message.data_location() == proto::TensorProto::EXTERNAL
                      ? notes_in(message.external_data())
                      : Notes()});
  }

  /// Without its initializers.
  Graph graph_of(const proto::GraphProto& message, bool is_main) const {
    if (message.sparse_initializer_size() > 0) fail("sparse tensors are not supported");
    std::set<std::string_view> stored;
    for (const proto::TensorProto& initializer : message.initializer())
      stored.insert(initializer.name());
    Graph graph;
    for (const proto::ValueInfoProto& input : message.input()) {
      if (!stored.contains(input.name())) graph.inputs.push_back(info_of(input, is_main));
    }
    for (const proto::ValueInfoProto& output : message.output())
      graph.outputs.push_back(info_of(output, is_main));
    for (const proto::NodeProto& node : message.node()) graph.nodes.push_back(node_of(node));
    return graph;
  }

 private:
  /// Only the main graph's types matter.
  static ValueInfo info_of(const proto::ValueInfoProto& message, bool is_main) {
    if (!is_main) return {.name = message.name(), .has_rank = false};
    if (!message.type().has_tensor_type()) {
      fail(
          "'{}' is a sequence, a map or an optional, which is not supported for an input or output",
          message.name());
    }
    const auto& type = message.type().tensor_type();
    ValueInfo info{.name = message.name(),
                   .dtype = element_type(Integer{type.elem_type()}).dtype,
                   .has_rank = type.has_shape()};
    for (const auto& axis : type.shape().dim()) {
      info.shape.push_back(axis.has_dim_value() && axis.dim_value() >= 0 ? axis.dim_value()
                                                                         : dynamic);
      info.axis_names.push_back(axis.dim_param());
    }
    return info;
  }

  Graph body_of(const proto::GraphProto& message) const {
    Graph body = graph_of(message, /*is_main=*/false);
    for (const proto::TensorProto& initializer : message.initializer()) {
      body.nodes.insert(
          body.nodes.begin(),
          {.op = "Constant", .outputs = {initializer.name()}, .value = tensor_of(initializer)});
    }
    return body;
  }

  /// Null for a kind that no operator of Glia's takes.
  static Config value_of(const Attribute& given) {
    switch (given.type()) {
      case Attribute::INT:
        return given.i();
      case Attribute::FLOAT:
        return given.f();
      case Attribute::STRING:
        return given.s();
      case Attribute::INTS:
        return Config::list({given.ints().begin(), given.ints().end()});
      case Attribute::FLOATS:
        return Config::list({given.floats().begin(), given.floats().end()});
      case Attribute::STRINGS:
        return Config::list({given.strings().begin(), given.strings().end()});
      default:
        return {};
    }
  }

  Node node_of(const proto::NodeProto& message) const {
    Node node{is_standard(message.domain()) ? message.op_type()
                                            : message.domain() + '.' + message.op_type(),
              {message.input().begin(), message.input().end()},
              {message.output().begin(), message.output().end()}};
    for (const Attribute& attribute : message.attribute()) {
      if (attribute.type() == Attribute::TENSOR && attribute.name() == "value") {
        node.value = tensor_of(attribute.t());
      } else if (attribute.type() == Attribute::GRAPH) {
        node.bodies.push_back(body_of(attribute.g()));
        node.body_names.push_back(attribute.name());
      } else if (attribute.name() != "consumed_inputs") {  // A hint for memory, before opset 6.
        node.attributes.set(attribute.name(), value_of(attribute));
      }
    }
    return node;
  }

  const TensorReader& read_;
};

}  // namespace

File decode(std::string_view bytes, const TensorReader& read) {
  proto::ModelProto model;
  if (bytes.size() > INT32_MAX || !model.ParseFromArray(bytes.data(), bytes.size()) ||
      model.graph().output_size() == 0 || model.opset_import_size() == 0) {
    fail("the file is damaged, or is not an ONNX model");
  }
  const Decoder decoder(read);
  File file{.graph = decoder.graph_of(model.graph(), /*is_main=*/true),
            .notes = notes_in(model.metadata_props()),
            .producer = model.producer_name()};
  for (const proto::OperatorSetIdProto& opset : model.opset_import()) {
    if (is_standard(opset.domain())) file.opset = opset.version();
  }
  constexpr int notes_of_value = 4, notes_of_node = 9, notes_of_graph = 16;
  for (const proto::NodeProto& node : model.graph().node())
    file.calls.emplace_back(note(later_notes(node, notes_of_node), "pkg.torch.onnx.fx_node"));
  std::map<std::string_view, Notes> notes;
  for (const proto::ValueInfoProto& value : model.graph().value_info())
    notes[value.name()] = later_notes(value, notes_of_value);
  for (const proto::TensorProto& initializer : model.graph().initializer()) {
    file.initializers.push_back(
        {initializer.name(), decoder.tensor_of(initializer), notes[initializer.name()]});
  }
  model.mutable_graph()->clear_initializer();
  file.notes.merge(later_notes(model.graph(), notes_of_graph));
  return file;
}

}  // namespace glia::onnx
