#include "onnx/module.hpp"

#include "compile/literal_trace.hpp"
#include "core/arithmetic.hpp"
#include "nn/builtin.hpp"
#include "onnx/interpreter.hpp"

#include <numeric>

namespace glia::onnx {
namespace {

/// All of a module but its cells.
struct Program {
  explicit Program(const Config& config)
      : opset(config.get<Integer>("opset")),
        graph(graph_from(config["graph"])),
        cells(ports_from(config["graph"]["parameters"])),
        parameter_count(cells.size()),
        batch(config.get<Integer>("batch", 0)),
        joins_outputs(config.get("joins_outputs", false)) {
    require_support(graph, opset);
    for (Port& buffer : ports_from(config["graph"]["buffers"])) cells.push_back(std::move(buffer));
    if (const Config* shapes = config.find("input_shapes")) {
      for (const Config& shape : shapes->items()) input_shapes.push_back(shape.as<Axes>());
    }
  }

  /// `stored` has the values of the cells. The graph follows the first to another real dtype.
  Tensors run_with(const Tensors& stored, const Tensors& inputs) const {
    Scope scope{opset, DType::float32, DType::float32};
    if (parameter_count > 0)
      std::tie(scope.native, scope.working) = std::pair(cells[0].dtype, stored[0].dtype());
    for (std::size_t i = 0; i < cells.size(); ++i)
      scope.values[cells[i].name] = stored[i].to(scope.in_use(cells[i].dtype));
    Values arguments;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      arguments.emplace_back(inputs[i].to(scope.in_use(graph.inputs[i].dtype)));
    Tensors outputs;
    for (const Value& result : run(graph, arguments, std::move(scope)))
      outputs.push_back(result.tensor);
    return outputs;
  }

  /// The last run is filled up with copies of the last sample.
  Tensors run_in_batches(const Tensors& stored, const Tensors& inputs) const {
    const Integer samples = inputs.at(0).size(0),
                  runs = std::max<Integer>(ceil_divide(samples, batch), 1);
    std::vector<Tensors> parts, results(graph.outputs.size());
    for (const Tensor& x : inputs) {
      if (x.size(0) != samples)
        fail<InputError>("its inputs have {} and {} samples", samples, x.size(0));
      parts.push_back(chunk(pad(x, 0, 0, runs * batch - samples,
                                samples > 0 ? PadMode::replicate : PadMode::constant),
                            runs));
    }
    for (Integer i = 0; i < runs; ++i) {
      Tensors arguments;
      for (const Tensors& each : parts) arguments.push_back(each[i]);
      const Tensors outputs = run_with(stored, arguments);
      for (std::size_t k = 0; k < outputs.size(); ++k) results[k].push_back(outputs[k]);
    }
    Tensors outputs;
    for (const Tensors& each : results) outputs.push_back(slice(concat(each), 0, 0, samples));
    return outputs;
  }

  Integer opset;
  Graph graph;
  /// The parameters, and then the buffers.
  std::vector<Port> cells;
  std::size_t parameter_count;
  Integer batch;
  std::vector<Shape> input_shapes;
  bool joins_outputs;
};

class Imported : public nn::Layer<Imported> {
 public:
  explicit Imported(const Config& config)
      : Layer(config), program_(std::make_shared<const Program>(config)) {
    for (const Port& cell : program_->cells) {
      const Tensor blank = zeros(cell.shape, cell.dtype);
      if (parameters_.size() < program_->parameter_count) {
        parameters_.emplace_back(blank);
      } else {
        buffers_.emplace_back(blank);
      }
    }
  }

 protected:
  Tensors forward_many(const Tensors& given) const override {
    const Tensors inputs = program_->input_shapes.empty() ? given : separated(given);
    check(inputs);
    Tensors stored(parameters_.begin(), parameters_.end());
    stored.insert(stored.end(), buffers_.begin(), buffers_.end());
    Tensors outputs = program_->batch > 0 ? program_->run_in_batches(stored, inputs)
                                          : program_->run_with(stored, inputs);
    for (Tensor& output : outputs) output = output.to(device());
    return program_->joins_outputs ? Tensors{joined(outputs, inputs.at(0).size(0))} : outputs;
  }

  void members(nn::Members& members) override {
    auto port = program_->cells.begin();
    for (Parameter& parameter : parameters_) members.add(port++->name, parameter);
    for (Buffer& buffer : buffers_) members.add(port++->name, buffer);
  }

 private:
  void check(const Tensors& inputs) const {
    const std::vector<Port>& ports = program_->graph.inputs;
    require_inputs(inputs, ports.size(), ports.size());
    for (std::size_t i = 0; i < ports.size(); ++i) {
      if (ports[i].takes(inputs[i].shape()) &&
          (is_floating(ports[i].dtype) || !is_floating(inputs[i].dtype())))
        continue;
      fail<InputError>(
          "the input '{}' must be {} {}, not {}{}", ports[i].name, ports[i].dtype,
          ports[i].describe_shape(), inputs[i].type(),
          ports[i].shape.size() == inputs[i].rank() && !ports[i].takes(inputs[i].shape())
              ? "; for other sizes, export it with dynamic axes"
              : "");
    }
  }

  Tensors separated(const Tensors& given) const {
    require_inputs(given, 1, 1);
    Shape widths;
    for (const Shape& shape : program_->input_shapes) widths.push_back(shape.numel());
    Tensors inputs = split(flatten(given[0], 1), widths, 1);
    for (std::size_t i = 0; i < inputs.size() && i < program_->graph.inputs.size(); ++i) {
      inputs[i] = unflatten(inputs[i], 1, program_->input_shapes[i]);
      if (const DType dtype = program_->graph.inputs[i].dtype; !is_floating(dtype))
        inputs[i] = inputs[i].to(dtype);
    }
    return inputs;
  }

  Tensor joined(Tensors outputs, Integer samples) const {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].rank() == 0 || outputs[i].size(0) != samples) {
        fail<InputError>("the output '{}' is {}, and has no row for each of {} samples",
                         program_->graph.outputs[i].name, outputs[i].shape(), samples);
      }
      outputs[i] = flatten(unsqueeze(outputs[i], -1), 1).to(outputs[0].dtype());
    }
    return concat(outputs, 1);
  }

  std::shared_ptr<const Program> program_;
  std::vector<Parameter> parameters_;
  std::vector<Buffer> buffers_;
};

/// The nodes, but with each reshape that starts with this size taking it from its input.
std::vector<Node> with_open_reshapes(const std::vector<Node>& nodes, Integer batch) {
  std::unordered_map<std::string, Tensor> constants;
  std::vector<Node> changed;
  for (Node node : nodes) {
    const bool is_reshape =
        node.op == "Reshape" && node.inputs.size() == 2 && node.outputs.size() == 1;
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

}  // namespace

std::vector<Port> inputs_of(const Config& architecture) {
  return ports_from(architecture["graph"]["inputs"]);
}
std::vector<Port> outputs_of(const Config& architecture) {
  return ports_from(architecture["graph"]["outputs"]);
}

std::string likest_layer(const Config& architecture) {
  const std::vector<Port> inputs = inputs_of(architecture);
  if (inputs.size() == 1 && !is_floating(inputs[0].dtype)) return "embedding";
  if (inputs.size() == 1 && inputs[0].shape.size() > 2 && inputs[0].shape[1] == dynamic)
    return "linear";
  const auto convolves = [](const Config& node) {
    return node.get<std::string>("op").starts_with("Conv");
  };
  return std::ranges::any_of(architecture["graph"]["nodes"].items(), convolves) ? "conv" : "linear";
}

bool takes_samples(const nn::Module& model, const std::vector<TensorType>& samples) {
  if (model.config().contains("batch")) return true;

  return !samples.empty() &&
         ir::keeps_samples_apart([&](const Tensors& inputs) { return model.call(inputs); },
                                 samples);
}

Config with_dynamic_batch(Config architecture) {
  Program program(architecture);
  Graph& graph = program.graph;
  if (graph.inputs.empty() || !std::ranges::all_of(graph.inputs, &Port::has_fixed_samples))
    return architecture;
  const Integer batch = graph.inputs[0].shape[0];
  for (std::vector<Port>* ports : {&graph.inputs, &graph.outputs}) {
    for (Port& port : *ports) {
      if (batch < 1 || port.shape.empty() || port.shape[0] != batch) return architecture;
      port.shape[0] = dynamic;
      port.axis_names[0] = "batch";
    }
  }
  std::vector<TensorType> samples;
  for (const Port& input : graph.inputs)
    samples.push_back({input.shape.range(1, input.shape.size()), input.dtype});
  Tensors stored;
  for (const Port& cell : program.cells) stored.push_back(placeholder({cell.shape, cell.dtype}));
  const auto function = [&](const Tensors& x) { return program.run_with(stored, x); };

  const std::vector<Node> as_given = graph.nodes;
  if (!ir::keeps_samples_apart(function, samples)) {
    graph.nodes = with_open_reshapes(as_given, batch);
    if (!ir::keeps_samples_apart(function, samples)) {
      graph.nodes = as_given;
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

std::vector<glia::nn::ModuleType> glia::nn::onnx_types() {
  return {{std::string(onnx::module_type),
           {"opset", "graph", "batch", "input_shapes", "joins_outputs"},
           [](const Blueprint& config) { return onnx::Imported(config); }}};
}
