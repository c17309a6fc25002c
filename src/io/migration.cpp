// From model format 1 to format 2. No other file knows the old format's contents.
#include <glia/text.hpp>

#include "core/settings.hpp"
#include "io/architecture.hpp"
#include "io/blame.hpp"
#include "io/formats.hpp"
#include "io/model_archive.hpp"
#include "nn/signed.hpp"

#include <algorithm>

namespace glia::io {
namespace {

constexpr std::string_view migrated_key = "glia.migrated_from";

/// Format 1 gave every model one input and one output. An imported graph was wrapped to fit.
Config without_adapters(const Config& architecture) {
  return without_keys(architecture, {"input_shapes", "joins_outputs"});
}

Field field_of(const Config& variable, bool is_from_header) {
  Field field{.name = variable.get<std::string>("name"), .shape = variable.get<Axes>("shape")};
  field.normalize = static_cast<Normalization>(variable["normalize"].choice(normalization_names()));
  if (const Config* names = variable.find("sample_dims")) field.sample_dims = texts_of(*names);
  if (const Config* names = variable.find("dimensions")) {
    for (std::string& name : texts_of(*names)) field.axes.push_back({std::move(name)});
  }
  // Only the names in a table's header were marked, but dimensions show a file of named arrays.
  field.is_named = is_from_header || !field.axes.empty() || !field.sample_dims.empty();
  return field;
}

/// Gives a field its share of the statistics that a side kept for all channels.
void take_statistics(Field& field, const Config& side, std::size_t first) {
  const std::size_t end = first + statistics_shape(field).numel();
  for (const auto& [key, values] : {std::pair("shift", &field.shift),
                                    {"scale", &field.scale},
                                    {"min", &field.min},
                                    {"max", &field.max}}) {
    const std::vector<Config>& all = side[key].items();
    if (all.size() < end) side.refuse(fmt::format("'{}' does not fit the variables", key));
    for (std::size_t i = first; i < end; ++i) values->push_back(all[i].as<double>());
  }
  const bool is_identity = std::ranges::count(field.shift, 0) == field.shift.size() &&
                           std::ranges::count(field.scale, 1) == field.scale.size();
  // A model that had taken no step yet had ranges in which nothing lies.
  if (field.min[0] > field.max[0]) field.min = field.max = {};
  if (is_identity && (field.min.empty() || field.normalize == Normalization::none)) {
    field.shift = field.scale = {};
  }
}

/// Reads the schema's "inputs" or "targets", which were all joined in one tensor.
Port read_side(const Config& side, std::string name, std::vector<Field>& fields) {
  for (const Config& variable : side["variables"].items()) {
    fields.push_back(field_of(variable, side.get<bool>("named")));
  }
  const Shape shape = side.get<Axes>("shape");
  const std::vector<Port> ports{
      {names_of(fields), std::move(name), shape, side.get<std::int64_t>("axis"), shape}};
  const Side checked(fields, ports, ports[0].name);
  std::size_t channel = 0;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    fields[i].per = checked.ports[0].channel_axes(i);
    take_statistics(fields[i], side, channel);
    channel += statistics_shape(fields[i]).numel();
  }
  return ports[0];
}

void read_inputs(Signature& signature, const Config& schema, const Config& architecture,
                 const nn::Traits& traits) {
  const Port joined = read_side(schema["inputs"], "input", signature.inputs);
  const std::vector<Field>& declared = traits.declared.inputs;
  if (declared.size() > 1 && declared.size() != signature.inputs.size()) {
    schema.refuse("the inputs do not fit the model");
  }
  for (std::size_t i = 0; i < std::max<std::size_t>(declared.size(), 1); ++i) {
    Port& port = signature.input_ports.emplace_back(joined);
    const std::span<Field> fields =
        declared.size() > 1 ? std::span(&signature.inputs[i], 1) : signature.inputs;
    if (declared.size() > 1) {
      port = {.fields = {fields[0].name},
              .shape = fields[0].shape.empty() ? Shape{1} : fields[0].shape};
    }
    const DType dtype =
        declared.empty() ? parse_dtype(schema.get<std::string>("input_dtype")) : declared[i].dtype;
    if (!is_floating(dtype) || (!declared.empty() && dtype == DType::float64)) port.dtype = dtype;
    if (!declared.empty()) port.name = declared[i].name;
    if (const Config* shapes = architecture.find("input_shapes")) {
      if (i >= shapes->items().size()) shapes->refuse("the shapes do not fit the model");
      port.network_shape = shapes->items()[i].as<Axes>();
    }
    for (Field& field : fields) {
      if (is_floating(dtype) || !field.shift.empty()) continue;
      field.kind = Kind::index;
      field.dtype = dtype;
      field.normalize = Normalization::none;
      field.index_count = i < traits.inputs.size() ? traits.inputs[i].index_count : 0;
    }
  }
}

/// A target that never changed had the scale 1, and so was predicted with the network's error.
void mark_constants(Field& field) {
  for (std::size_t i = 0; i < std::min(field.shift.size(), field.min.size()); ++i) {
    if (field.scale[i] == 1 && field.min[i] == field.shift[i] && field.max[i] == field.shift[i]) {
      field.scale[i] = 0;
    }
  }
}

/// The schema does not say in what shape the network gives its outputs, so they are traced.
void read_outputs(Signature& signature, const Config& schema, const nn::Module& network,
                  const Config& loss) {
  Port& port = signature.output_ports.emplace_back(
      read_side(schema["targets"], "output", signature.outputs));
  constexpr Meaning meanings[] = {Meaning::values, Meaning::logits, Meaning::binary_logits,
                                  Meaning::binary_probabilities};
  port.meaning = meanings[schema["output"].choice(
      {"values", "class_logits", "binary_logits", "binary_probabilities"})];
  port.class_axis = schema.get<std::int64_t>("class_axis");

  constexpr std::int64_t rows = 2;
  const DType weights = nn::dtype_of_weights(network);
  const Side inputs(signature.inputs, signature.input_ports, "input");
  std::vector<TensorType> examples;
  for (const PortCodec& input : inputs.ports) examples.push_back(input.example(rows, weights));
  const std::vector<TensorType> outputs = network.output_types(examples);
  if (outputs.empty() || outputs[0].shape.empty())
    schema.refuse("the targets do not fit the model");
  port.tensors = std::ssize(outputs);
  if (outputs[0].dtype != weights) port.dtype = outputs[0].dtype;
  port.network_shape = port.tensors == 1 ? sample_shape(outputs[0].shape) : Shape{0};
  if (port.tensors > 1) {
    for (const TensorType& type : outputs) port.network_shape[0] += type.shape.numel() / rows;
  } else if (const auto declared = network.traits().declared.outputs; !declared.empty()) {
    port.name = declared[0].name;
  }

  const Names classes = texts_of(schema["classes"]);
  const bool has_labels = port.meaning == Meaning::logits &&
                          port.network_shape.numel() == port.shape.numel() * std::ssize(classes);
  for (Field& field : signature.outputs) {
    mark_constants(field);
    field.loss = loss == Config() && port.meaning != Meaning::values ? nn::usual_loss(port) : loss;
    if (port.meaning != Meaning::values) field.kind = Kind::label;
    if (has_labels) field.index_count = std::ssize(classes);
  }
  if (classes != port.fields && classes != counted_classes(std::ssize(classes))) {
    signature.outputs[0].classes = classes;
  }
}

/// `loss` is null unless the file is a checkpoint.
Signature signature_of(const Config& schema, const Config& architecture, const Config& loss) {
  const Setting evaluating(&Settings::evaluates, true);
  const nn::Module network = make_without_weights(without_adapters(architecture));
  Signature signature;
  read_inputs(signature, schema, architecture, network.traits());
  read_outputs(signature, schema, network, loss);
  if (schema.get("masks_inputs", false)) {
    signature.missing = schema.get("fills_gaps", false) ? Missing::keep : Missing::mask;
  }
  return signature;
}

}  // namespace

Archive migrated(Archive archive, const std::string& path) {
  if (archive.find_text(version_key) == nullptr) return archive;
  const Config architecture = stored_config(archive, architecture_key, path);
  const Config schema = stored_config(archive, schema_key, path);
  Config identity = stored_config(archive, checkpoint_key, path);
  std::erase_if(archive.texts, [](const auto& text) {
    return text.first == version_key || text.first == schema_key;
  });
  archive.set_text(migrated_key, "1");
  archive.set_text(architecture_key, to_json(without_adapters(architecture)));
  Config loss;
  if (identity != Config()) {
    loss = identity["options"]["loss"];
    identity.set("model", without_adapters(identity["model"]));
    archive.set_text(checkpoint_key, to_json(identity));
  }
  if (schema == Config()) return archive;
  store_signature(archive, blaming(path, [&] { return signature_of(schema, architecture, loss); }));
  return archive;
}

bool was_format_1(const Archive& archive) { return archive.find_text(migrated_key) != nullptr; }

}  // namespace glia::io
