#include "train/job/imported.hpp"

#include <glia/nn/registry.hpp>

#include "core/fail.hpp"
#include "nn/onnx/module.hpp"
#include "train/chunks.hpp"
#include "train/job/declared.hpp"

namespace glia::job {
namespace {

using Ports = std::vector<onnx::Port>;

Side in_turn(const Ports& ports, const std::vector<Column>& columns) {
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &onnx::Port::name);
  for (std::size_t i = 0; i < std::min(columns.size(), names.size()); ++i) {
    if (columns[i].name != names[i] && std::ranges::count(names, columns[i].name) > 0) {
      fail<InputError>("{} is out of order: the model has {}", columns[i].origin(),
                       quoted_list(names));
    }
  }
  return arrange(columns, Channels::flat);
}

/// The shape in which the port takes a sample that is flat, or has other axes of size 1.
Shape fitted_to(const onnx::Port& port, const Shape& sample) {
  if (!port.has_rank || port.shape.empty()) return sample;
  const Shape own = io::sample_shape(port.shape);
  const bool is_fixed = std::ranges::count(own, onnx::dynamic) == 0;
  return is_fixed && (same_but_for_unit_axes(own, sample) || sample == Shape{own.numel()}) ? own
                                                                                           : sample;
}

}  // namespace

std::vector<Column> declared_inputs(const nn::Module& model) {
  std::vector<Column> columns;
  for (const onnx::Port& port : onnx::inputs_of(model.config())) {
    if (!port.has_fixed_samples()) {
      fail<InputError>("the input '{}' takes {}; give the shape of a sample as 'inputs' in [data]",
                       port.name, port.describe_shape());
    }
    columns.push_back(declared_column(port.name, io::sample_shape(port.shape)));
  }
  if (columns.empty()) fail<InputError>("the model has no inputs");
  return columns;
}

std::vector<Column> declared_outputs(const nn::Module& model, const TensorType& input) {
  Config architecture = model.config();
  const nn::Module apart =
      nn::restore_module(architecture.set("joins_outputs", false), model.state());
  const Ports ports = onnx::outputs_of(architecture);
  std::vector<Column> columns;
  for (const TensorType& type : apart.output_types({input})) {
    const std::string& name = ports[columns.size()].name;
    if (type.shape.empty()) fail<InputError>("the output '{}' has no row for each sample", name);
    columns.push_back(declared_column(name, io::sample_shape(type.shape)));
  }
  return columns;
}

Side arrange_inputs_for(const nn::Module& model, const std::vector<Column>& columns,
                        Channels usual) {
  const Ports ports = onnx::inputs_of(model.config());
  if (ports.size() == 1) {
    const bool lacks_axis = columns[0].shape().size() + 1 == ports[0].shape.size();
    return arrange(columns, lacks_axis && usual == Channels::first ? Channels::added : usual);
  }
  if (ports.size() != columns.size()) {
    fail<InputError>("the model has {} inputs, and needs a variable for each, not {}", ports.size(),
                     columns.size());
  }
  return in_turn(ports, columns);
}

Side arrange_targets_for(const nn::Module& model, const std::vector<Column>& columns,
                         Channels usual) {
  const Ports ports = onnx::outputs_of(model.config());
  return ports.size() == 1 ? arrange(columns, usual) : in_turn(ports, columns);
}

nn::Module adapted(const nn::Module& model, const Side& inputs) {
  Config architecture = model.config(), shapes;
  const Ports ports = onnx::inputs_of(architecture);
  for (std::size_t i = 0; i < ports.size(); ++i) {
    shapes.push_back(
        fitted_to(ports[i], ports.size() == 1 ? inputs.shape : inputs.variables[i].shape));
  }
  architecture.set("input_shapes", shapes)
      .set("joins_outputs", onnx::outputs_of(architecture).size() > 1);
  return nn::restore_module(architecture, model.state());
}

bool takes_float64(const Config& architecture) {
  return std::ranges::count(onnx::inputs_of(architecture), DType::float64, &onnx::Port::dtype) > 0;
}

bool gives_probabilities(const Config& architecture, const Schema* stored) {
  if (stored != nullptr)
    return stored->output == Output::values &&
           stored->targets.names() == onnx::Names{"probability"};
  const onnx::Graph graph = onnx::graph_from(architecture["graph"]);
  return std::ranges::any_of(graph.nodes, [&](const onnx::Node& node) {
    return (node.op == "Softmax" || node.op == "Sigmoid") &&
           node.outputs == onnx::Names{graph.outputs.at(0).name};
  });
}

void advise_on_weights(const nn::Module& model, std::vector<std::string>& advice) {
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (!parameter.trainable() || !(name.ends_with(".folded") || name.starts_with("onnx::")))
      continue;
    return advice.push_back(
        fmt::format("'{}' is a weight that PyTorch's exporter made of others; to train just the "
                    "parameters that PyTorch has, export with optimize=False",
                    name));
  }
}

}  // namespace glia::job
