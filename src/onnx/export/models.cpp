// Exports modules: which inputs and outputs a file gets, and the signature that it keeps.
#include <glia/ops/creation.hpp>
#include <glia/text.hpp>

#include "core/settings.hpp"
#include "io/model_archive.hpp"
#include "nn/signed.hpp"
#include "onnx/export/export.hpp"
#include "onnx/export/writer.hpp"
#include "onnx/module.hpp"
#include "onnx/traits.hpp"
#include "signature/match.hpp"

#include <algorithm>
#include <cmath>

namespace glia {
namespace onnx {
namespace {

/// The examples have two samples, since operations skip axes of size 1.
constexpr Integer example_rows = 2;

Tensors tensors_in(const TensorMap& named) {
  Tensors tensors;
  for (const auto& [name, values] : named) tensors.push_back(values);
  return tensors;
}

[[noreturn]] void fail_without_shape() {
  fail(
      "the model does not say what shape a sample has; give it with --shape, or as `shape` in C++");
}

/// The signature of a graph that holds the transforms itself. Its ports are yet to be listed.
Signature in_own_units(const Signature& signature) {
  Signature outer{signature.inputs, signature.outputs};
  outer.missing = signature.missing == Missing::mask ? Missing::keep : signature.missing;
  for (std::vector<Field>* fields : {&outer.inputs, &outer.outputs}) {
    for (Field& field : *fields) {
      field.normalize = Normalization::none;
      field.shift = field.scale = {};
    }
  }
  return outer;
}

Port port_for(const Field& field, std::string name) {
  const Shape shape = field.shape.empty() && !field.rows.empty() ? Shape{1} : field.shape;
  return {{field.name}, std::move(name), shape, 0, field.shape};
}

/// Stores the signature, with the dtypes that the graph has.
File with_signature(File file, Signature outer, DType weights) {
  for (const auto& [ports, infos] : {std::pair(&outer.input_ports, &file.graph.inputs),
                                     {&outer.output_ports, &file.graph.outputs}}) {
    for (std::size_t i = 0; i < ports->size(); ++i) {
      const DType dtype = (*infos)[i].dtype;
      const bool follows_weights = dtype == DType::float32 && dtype == written_dtype(weights);
      (*ports)[i].dtype = follows_weights ? std::nullopt : std::optional(dtype);
    }
  }
  const Codec checked(std::move(outer));
  file.notes.emplace(io::signature_key, to_json(checked.signature.to_config()));
  return file;
}

/// A model with a signature, as a graph from the data's units to the data's units.
class SignedExport {
 public:
  SignedExport(const nn::Module& model, const OnnxModelOptions& options)
      : network_(model.without_signature()),
        inner_(nn::codec_of(model)),
        options_(options),
        weights_(nn::dtype_of_weights(model)),
        outer_(outer_signature()) {}

  File run() const {
    try {
      return run(/*shares_axes=*/false);
    } catch (const Error&) {
      // Dynamic axes that have no names may have to be of one size in all inputs.
      if (std::ranges::count(outer_.signature.inputs, false,
                             [](const Field& field) { return glia::is_fixed(field.shape); }) < 2) {
        throw;
      }
      return run(/*shares_axes=*/true);
    }
  }

 private:
  /// Whether each field of the port gets a tensor of its own, in the shape that it came in.
  bool is_split(const PortCodec& port, const Side& side) const {
    if (port.has_classes()) return false;
    if (options_.by_field || port.port.tensors > 1) return true;
    if (graph_of(network_) != nullptr) return false;
    if (port.fields.size() == 1) return side.ports.size() > 1;
    return std::ranges::any_of(port.fields, [&](std::size_t position) {
      return without_unit_axes(side.fields[position].shape).size() > port.port.shape.size();
    });
  }

  /// Beyond this ratio of offset to spread, float32 resolves less than a 500th of the spread.
  DType dtype_for(const Port& port, const Side& side, const PortCodec& whole) const {
    constexpr double widest_offset = 0x1p14;
    const DType own = written_dtype(whole.port.dtype.value_or(weights_));
    const bool has_scores = whole.has_classes();
    bool is_wide = options_.float64, has_reals = has_scores;
    for (const std::string& name : port.fields) {
      const Field& field = side.fields[side.position_of(name)];
      has_reals |= field.kind == Kind::real;
      for (std::size_t i = 0; i < field.shift.size(); ++i) {
        is_wide |= field.scale[i] > 0 && std::abs(field.shift[i]) > widest_offset * field.scale[i];
      }
    }
    if (!is_floating(own)) return own;
    if (!has_reals && &side == &inner_.inputs && port.fields != whole.port.fields) {
      return DType::int64;
    }
    return is_wide ? DType::float64 : own;
  }

  std::vector<Port> outer_ports(const Side& side, std::set<std::string>& taken) const {
    std::vector<Port> ports;
    const auto add = [&](Port port, const PortCodec& whole) {
      port.dtype = dtype_for(port, side, whole);
      port.tensors = 1;
      while (!taken.insert(port.name).second) port.name += "_out";
      ports.push_back(std::move(port));
    };
    for (const PortCodec& whole : side.ports) {
      if (!is_split(whole, side)) {
        add(whole.port, whole);
        continue;
      }
      for (const std::size_t position : whole.fields) {
        add(port_for(side.fields[position], side.fields[position].name), whole);
      }
    }
    return ports;
  }

  Signature outer_signature() const {
    Signature outer = in_own_units(inner_.signature);
    std::set<std::string> taken;
    outer.input_ports = outer_ports(inner_.inputs, taken);
    outer.output_ports = outer_ports(inner_.outputs, taken);
    for (Port& port : outer.output_ports) {
      if (port.meaning == Meaning::values) continue;
      const bool is_binary =
          port.meaning == Meaning::binary_logits || port.meaning == Meaning::binary_probabilities;
      port.meaning = is_binary ? Meaning::binary_probabilities : Meaning::probabilities;
      for (const std::string& name : port.fields) {
        Config& loss = outer.outputs[inner_.outputs.position_of(name)].loss;
        if (nn::meaning_of(loss) == port.meaning) continue;
        loss = is_binary ? Config("binary_cross_entropy") : Config();
      }
    }
    return outer;
  }

  /// The file's own ports have no transforms, so they only convert to and from joined fields.
  TensorMap predict(const TensorMap& given) const {
    Tensors joined;
    auto input = outer_.inputs.ports.begin();
    for (const PortCodec& port : inner_.inputs.ports) {
      const bool is_apart = is_split(port, inner_.inputs);
      Tensors values;
      for (; values.size() < (is_apart ? port.fields.size() : 1); ++input) {
        const Tensor& x = given[input->port.name];
        values.push_back(is_apart ? x : input->decode(x));
      }
      joined.push_back(is_apart ? port.join(values) : values[0]);
    }
    const Tensors results = inner_.gather(network_.call(inner_.encode(joined, weights_)));
    TensorMap outputs;
    for (std::size_t i = 0; i < results.size(); ++i) {
      const PortCodec& port = inner_.outputs.ports[i];
      const bool is_apart = is_split(port, inner_.outputs);
      const Tensor decoded = port.probabilities(port.decode(results[i]));
      for (const Tensor& y : is_apart ? port.separate(decoded) : Tensors{decoded}) {
        const PortCodec& output = outer_.outputs.ports[outputs.size()];
        const DType dtype = output.port.dtype.value_or(weights_);
        const bool is_shaped = is_apart || port.has_classes() || port.field().has_any_shape;
        outputs.set(output.port.name, is_shaped
                                          ? y.to(is_floating(y.dtype()) ? dtype : y.dtype())
                                          : output.encode_input(y, dtype, /*fills_gaps=*/false));
      }
    }
    return outputs;
  }

  /// A name for the rows and for each dynamic axis, and "" for the others.
  static Names axis_names_of(const PortCodec& port, bool shares_axes) {
    const Field& field = port.field();
    if (field.rows.empty()) return {};
    Names names{field.rows};
    if (field.has_any_shape) return names;
    names.resize(port.port.network_shape.size() + 1);
    const Integer* size = port.port.network_shape.begin();
    for (std::size_t axis = 0, count = 0; axis < field.shape.size(); ++axis) {
      if (field.shape[axis] != dynamic) continue;
      size = std::find(size, port.port.network_shape.end(), dynamic) + 1;
      const std::string made_up = fmt::format("{}_{}", shares_axes ? "axis" : field.name, ++count);
      names[size - port.port.network_shape.begin()] =
          field.axes.empty() || field.axes[axis].name.empty() ? made_up : field.axes[axis].name;
    }
    return names;
  }

  File run(bool shares_axes) const {
    const Integer batch = network_.traits().batch_size;
    const Shape& shape = options_.shape;
    TensorMap examples;
    OnnxOptions axes;
    for (const PortCodec& port : outer_.inputs.ports) {
      TensorType type = port.example(batch > 0 ? batch : example_rows, weights_);
      if (port.field().has_any_shape) {
        if (shape.empty()) fail_without_shape();
        type.shape = with_batch_axis(shape, type.shape[0]);
      } else if (!shape.empty() && shape != port.port.shape && shape != port.port.network_shape) {
        fail("--shape: the model takes samples of shape {}", port.port.network_shape);
      }
      type.device = network_.device();
      examples.set(port.port.name, placeholder(type));
      Names names = axis_names_of(port, shares_axes);
      if (batch > 0) names[0] = "";
      axes.dynamic_axes.emplace_back(port.port.name, std::move(names));
    }
    const auto function = [&](const TensorMap& given) { return predict(given); };
    return with_signature(translate(function, examples, axes, network_.named_parameters()),
                          outer_.signature, weights_);
  }

  nn::Module network_;
  const Codec& inner_;
  const OnnxModelOptions& options_;
  DType weights_;
  /// The file's signature.
  Codec outer_;
};

/// What a model without a signature takes.
std::vector<ValueInfo> plain_inputs(const nn::Module& model, Shape shape) {
  const nn::Traits traits = model.traits();
  const Graph* graph = graph_of(model);
  if (graph != nullptr && shape.empty()) return graph->inputs;
  if (traits.inputs.size() > 1) {
    fail("the model has {} inputs, which one shape cannot describe", traits.inputs.size());
  }
  const nn::Traits::Input input = traits.inputs.empty() ? nn::Traits::Input() : traits.inputs[0];
  if (shape.empty() && input.width > 0) shape = {input.width};
  if (shape.empty()) fail_without_shape();
  ValueInfo info{"input", input.takes_indices ? DType::int64 : nn::dtype_of_weights(model)};
  if (graph != nullptr && !graph->inputs.empty()) info = graph->inputs[0];
  Names axes(shape.size() + 1);
  axes[0] = "batch";
  return {{info.name, info.dtype, with_batch_axis(shape, dynamic), axes}};
}

File translate_plain(const nn::Module& model, const OnnxModelOptions& options) {
  const auto widened = [&](DType dtype) {
    return options.float64 && is_floating(dtype) ? DType::float64 : written_dtype(dtype);
  };
  const nn::Traits traits = model.traits();
  const std::vector<ValueInfo> inputs = plain_inputs(model, options.shape);
  TensorMap examples;
  OnnxOptions axes;
  for (ValueInfo input : inputs) {
    if (!input.has_rank) fail_without_shape();
    if (traits.batch_size > 0) input.shape[0] = traits.batch_size;
    for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
      std::string& name = input.axis_names[axis];
      if (input.shape[axis] != dynamic) {
        name.clear();
        continue;
      }
      if (axis == 0 && !traits.declared.inputs.empty() &&
          traits.declared.inputs[examples.size()].rows == "batch") {
        name = "batch";
      }
      if (name.empty()) name = fmt::format("{}_{}", input.name, axis);
      input.shape[axis] = usual_size;
    }
    examples.set(input.name, placeholder({input.shape, widened(input.dtype), model.device()}));
    axes.dynamic_axes.emplace_back(input.name, input.axis_names);
  }
  const auto function = [&](const TensorMap& given) {
    Tensors arguments;
    for (const ValueInfo& input : inputs) arguments.push_back(given[input.name].to(input.dtype));
    TensorMap outputs;
    for (const Tensor& y : model.call(arguments)) {
      const std::vector<Field>& declared = traits.declared.outputs;
      outputs.set(
          declared.empty() ? numbered("output", outputs.size()) : declared[outputs.size()].name,
          y.to(widened(y.dtype())));
    }
    return outputs;
  };
  return translate(function, examples, axes, model.named_parameters());
}

/// The ports that these examples stand for, in the order in which the model takes them.
std::vector<Port> ports_of_examples(const nn::Module& model, const TensorMap& examples) {
  const Signature signature = model.signature() ? *model.signature() : model.traits().declared;
  std::vector<Port> ports = signature.input_ports;
  if (examples.size() == signature.inputs.size()) {
    ports.clear();
    for (const Field& field : signature.inputs) ports.push_back(port_for(field, field.name));
  }
  if (ports.size() != examples.size()) return {};
  std::vector<Field> wanted, found;
  for (const Port& port : ports) wanted.push_back({port.name});
  for (const std::string& name : examples.names())
    found.push_back({.name = name, .is_named = false});
  const std::vector<std::size_t> order = match_names(wanted, found);
  for (std::size_t i = 0; i < ports.size(); ++i) ports[i].name = found[order[i]].name;
  return ports;
}

File translate_call(const nn::Module& model, const TensorMap& examples,
                    const OnnxOptions& options) {
  const std::vector<Port> ports = ports_of_examples(model, examples);
  const auto function = [&](const TensorMap& given) {
    Tensors arguments = tensors_in(given);
    for (std::size_t i = 0; i < ports.size(); ++i) arguments[i] = given[ports[i].name];
    TensorMap outputs;
    for (const Tensor& y : model.call(arguments))
      outputs.set(numbered("output", outputs.size()), y);
    return outputs;
  };
  File file = translate(function, examples, options, model.named_parameters());
  const auto inner = model.signature();
  if (inner == nullptr) return file;

  Signature outer = in_own_units(*inner);
  for (const auto& [name, example] : examples) {
    Port& port = outer.input_ports.emplace_back(*std::ranges::find(ports, name, &Port::name));
    const Field& field = inner->inputs[nn::codec_of(model).inputs.position_of(port.fields[0])];
    port.network_shape = port.shape;
    if (field.has_any_shape || field.rows.empty()) continue;
    const Shape given = sample_shape(example);
    if (glia::is_fixed(port.shape)) port.network_shape = given;
    if (given.size() != port.network_shape.size()) {
      fail("the samples of '{}' must have the shape {}, not {}", name, port.shape, given);
    }
  }
  for (Port port : inner->output_ports) {
    port.name = numbered("output", outer.output_ports.size());
    port.tensors = 1;
    if (port.meaning == Meaning::values) port.network_shape = port.shape;
    outer.output_ports.push_back(std::move(port));
  }
  return with_signature(std::move(file), std::move(outer), nn::dtype_of_weights(model));
}

}  // namespace
}  // namespace onnx

void export_onnx(const nn::Module& model, const TensorMap& examples, const std::string& path,
                 const OnnxOptions& options) {
  onnx::write_model(path, [&] {
    const Setting evaluating(&Settings::evaluates, true);
    return onnx::translate_call(model, examples, options);
  });
}

void export_onnx(const nn::Module& model, const std::string& path,
                 const OnnxModelOptions& options) {
  onnx::write_model(path, [&] {
    const Setting evaluating(&Settings::evaluates, true);
    return model.signature() != nullptr ? onnx::SignedExport(model, options).run()
                                        : onnx::translate_plain(model, options);
  });
}

}  // namespace glia
