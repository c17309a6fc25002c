#include "job/model_section.hpp"

#include <glia/nn/registry.hpp>

#include "core/settings.hpp"
#include "io/blame.hpp"
#include "io/model_archive.hpp"
#include "job/job_file.hpp"
#include "job/last_width.hpp"
#include "nn/ensemble_signature.hpp"
#include "nn/signed.hpp"
#include "onnx/module.hpp"

namespace glia::job {
namespace {

/// From a list in the network's order, or a table by the names that it declares.
std::vector<Port> read_ports(const Config* groups, const std::vector<Field>& declared) {
  if (groups == nullptr) return {};
  std::vector<Config> in_order = one_or_many(*groups);
  if (groups->kind() == Config::Kind::table) {
    if (declared.empty())
      groups->refuse("this model has no names for these; list them in its order");
    groups->check_keys(names_of(declared));
    in_order.clear();
    for (const Field& field : declared) in_order.push_back((*groups)[field.name]);
  }
  std::vector<Port> ports;
  ports.reserve(in_order.size());
  for (const Config& group : in_order)
    ports.push_back({texts_of(Config::list(one_or_many(group)))});
  return ports;
}

}  // namespace

ModelSection::ModelSection(const Config& section, const std::string& base,
                           std::optional<DType> dtype)
    : section_(section) {
  check_keys(section, {"layers", "from", "freeze", "inputs", "outputs"});
  if (const Config* from = section.find("from")) {
    path_ = resolve_path(*from, base);
    archive_ = io::blaming(from->origin(), [&] { return io::read_model_archive(path_); });
    stored_ = io::stored_signature(archive_, path_);
    if (!section.contains("layers"))
      loaded_ = io::restore_model(archive_, path_).without_signature();
    if (loaded_.defined() && loaded_.type() == "ensemble")
      from->refuse(std::string(nn::untrainable_ensemble));
  } else if (!section.contains("layers")) {
    section.refuse("[model] needs 'layers' or 'from'");
  }
  dtype_ = dtype.value_or(loaded_.defined() ? nn::dtype_of_weights(loaded_) : DType::float32);
  refuse_if_stored(section, {"inputs", "outputs"});
}

void ModelSection::follow(const Config& checkpointed) {
  if (!loaded_.defined() || checkpointed == loaded_.config()) return;
  if (onnx::are_from_one_file(checkpointed, loaded_.config()))
    loaded_ = nn::make_module(checkpointed);
}

void ModelSection::refuse_if_stored(const Config& section, const Names& keys) const {
  for (const std::string& key : keys) {
    if (!stored_ || !section.contains(key)) continue;
    section[key].refuse(fmt::format(
        "{} has its own variables and normalisation, which its weights need; leave '{}' out", path_,
        key));
  }
}

Normalization ModelSection::usual_normalization() const {
  return section_.contains("from") ? Normalization::none : Normalization::standard;
}

std::vector<Field> ModelSection::declared_inputs() const {
  if (loaded_.defined()) {
    const nn::Traits traits = loaded_.traits();
    if (!traits.declared.inputs.empty()) return traits.declared.inputs;
    if (traits.inputs.size() == 1 && traits.inputs[0].width > 0)
      return {{.name = "input", .shape = {traits.inputs[0].width}, .is_named = false}};
  }
  section_.refuse("the shape of the model's input is unknown; describe it as 'inputs' in [data]");
}

nn::Module ModelSection::make(Signature& signature, const Config& loss) const {
  const std::string& origin = place().origin();
  const Config layers = Config{{"type", "sequential"}, {"layers", place()}}.set_origin(origin);
  std::vector<TensorType> inputs;
  if (stored_) {
    inputs = Codec(signature).examples(nn::example_rows, dtype_);
  } else {
    const nn::Traits traits =
        loaded_.defined() ? loaded_.traits() : nn::traits_of(with_any_widths(layers));
    signature.input_ports = read_ports(section_.find("inputs"), traits.declared.inputs);
    signature.output_ports = read_ports(section_.find("outputs"), traits.declared.outputs);
    inputs = io::blaming(value_or(section_, "inputs", {}).origin(),
                         [&] { return nn::arrange_inputs(signature, traits, dtype_); });
  }
  nn::Module network = loaded_.defined()
                           ? loaded_
                           : nn::make_module(with_last_widths(layers, inputs, signature), inputs);
  for (Field& target : signature.outputs) {
    if (target.kind != Kind::label) target.index_count = 0;  // It was only a hint for the width.
  }
  network.to(dtype_);
  network.train();
  if (!loaded_.defined() && !path_.empty()) io::load_weights(network, archive_, path_);
  for (const Config& pattern : one_or_many(value_or(section_, "freeze", Config::list()))) {
    io::blaming(pattern.origin(), [&] { network.freeze(pattern.as<std::string>()); });
  }
  if (stored_) return network;
  io::blaming(section_.contains("outputs") ? section_["outputs"].origin() : origin, [&] {
    nn::arrange_outputs(signature, network, loss);
    const Side each_in_one_port(signature.outputs, signature.output_ports, "target");
  });
  return network;
}

Config ModelSection::resolved(const nn::Module& network) const {
  Config section = section_;
  if (section.contains("from")) section.set("from", absolute_path(path_));
  if (section.contains("layers")) section.set("layers", network.config()["layers"]);
  return section;
}

void check_dynamic_axes(const nn::Module& model) {
  const Setting evaluating(&Settings::evaluates, true);
  const Codec& codec = nn::codec_of(model);
  const auto outputs_for = [&](double factor) {
    std::vector<TensorType> inputs = codec.examples(nn::example_rows, nn::dtype_of_weights(model));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Shape& sample = codec.signature.input_ports[i].network_shape;
      for (std::size_t axis = 0; axis < sample.size(); ++axis) {
        if (sample[axis] == Signature::dynamic) inputs[i].shape[axis + 1] *= factor;
      }
    }
    return model.without_signature().output_types(inputs);
  };
  const std::vector<TensorType> usual = outputs_for(1);
  std::vector<TensorType> other;
  try {
    other = outputs_for(2);
  } catch (const Error&) {
    // Learnt positions set a limit to the length.
    other = io::blaming("the model takes no other sizes", [&] { return outputs_for(0.5); });
  }
  for (std::size_t i = 0; i < codec.outputs.ports.size(); ++i) {
    const Port& port = codec.signature.output_ports[i];
    Shape gives = sample_shape(usual[i].shape);
    for (std::size_t axis = 0; axis < gives.size(); ++axis) {
      if (other[i].shape[axis + 1] != gives[axis]) gives[axis] = Signature::dynamic;
    }
    if (gives == port.network_shape || port.tensors > 1) continue;
    fail(
        "the model gives {} for a sample, where -1 is dynamic, but the targets ({}) need {}; a "
        "table "
        "can give each variable its own dynamic axes",
        gives, quoted_list(port.fields), port.network_shape);
  }
}

}  // namespace glia::job
