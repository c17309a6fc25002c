#include "onnx/module.hpp"

#include "compile/literal_trace.hpp"
#include "core/arithmetic.hpp"
#include "ir/deferred.hpp"
#include "nn/builtin.hpp"
#include "onnx/interpreter.hpp"
#include "onnx/traits.hpp"
#include "ops/constants.hpp"
#include "signature/fields.hpp"

namespace glia::onnx {
namespace {

/// All of a module but its cells.
struct Program {
  explicit Program(const Config& config)
      : opset(config.get<Integer>("opset")),
        graph(graph_from(config["graph"])),
        cells(infos_from(config["graph"]["parameters"])),
        parameter_count(cells.size()),
        batch(config.get<Integer>("batch", 0)) {
    require_support(graph, opset);
    for (ValueInfo& buffer : infos_from(config["graph"]["buffers"]))
      cells.push_back(std::move(buffer));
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

  /// The graph on cells without elements, for tracing.
  Tensors run_blank(const Tensors& inputs) const {
    Tensors stored;
    for (const ValueInfo& cell : cells) stored.push_back(placeholder({cell.shape, cell.dtype}));
    return run_with(stored, inputs);
  }

  Integer opset;
  Graph graph;
  /// The parameters, and then the buffers.
  std::vector<ValueInfo> cells;
  std::size_t parameter_count;
  Integer batch;
};

class Imported : public nn::Layer<Imported> {
 public:
  explicit Imported(const Config& config)
      : Layer(config), program_(std::make_shared<const Program>(config)) {
    for (const ValueInfo& cell : program_->cells) {
      Tensor blank = ir::constant(0, {cell.shape, cell.dtype});
      if (ir::is_deferring()) blank = ir::deferred(blank);
      if (parameters_.size() < program_->parameter_count) {
        parameters_.emplace_back(blank);
      } else {
        buffers_.emplace_back(blank);
      }
    }
    nn::Traits own = traits_of(graph(), [&](const Tensors& x) { return program_->run_blank(x); });
    own.batch_size = program_->batch;
    traits_ = std::make_shared<const nn::Traits>(std::move(own));
  }

  const Graph& graph() const { return program_->graph; }

 protected:
  Tensors forward_many(const Tensors& inputs) const override {
    check(inputs);
    Tensors stored(parameters_.begin(), parameters_.end());
    stored.insert(stored.end(), buffers_.begin(), buffers_.end());
    Tensors outputs = program_->batch > 0 ? program_->run_in_batches(stored, inputs)
                                          : program_->run_with(stored, inputs);
    for (Tensor& output : outputs) output = output.to(device());
    return outputs;
  }

  void members(nn::Members& members) override {
    auto info = program_->cells.begin();
    for (Parameter& parameter : parameters_) members.add(info++->name, parameter);
    for (Buffer& buffer : buffers_) members.add(info++->name, buffer);
  }

  void declare(nn::Traits& traits) const override {
    traits = *traits_;
    if (parameters_.empty()) return;
    for (std::vector<Field>* fields : {&traits.declared.inputs, &traits.declared.outputs}) {
      for (Field& field : *fields) {
        if (field.dtype == program_->cells[0].dtype) field.dtype = parameters_[0].dtype();
      }
    }
  }

 private:
  void check(const Tensors& inputs) const {
    const std::vector<ValueInfo>& infos = graph().inputs;
    require_inputs(inputs, infos.size(), infos.size());
    for (std::size_t i = 0; i < infos.size(); ++i) {
      if (infos[i].takes(inputs[i].shape()) &&
          (is_floating(infos[i].dtype) || !is_floating(inputs[i].dtype())))
        continue;
      fail<InputError>(
          "the input '{}' must be {} {}, not {}{}", infos[i].name, infos[i].dtype,
          infos[i].describe_shape(), inputs[i].type(),
          infos[i].shape.size() == inputs[i].rank() && !infos[i].takes(inputs[i].shape())
              ? "; for other sizes, export it with dynamic axes"
              : "");
    }
  }

  std::shared_ptr<const Program> program_;
  std::shared_ptr<const nn::Traits> traits_;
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

const Graph* graph_of(const nn::Module& model) {
  // The copy shares its program with the model.
  return model.is<Imported>() ? &model.as<Imported>().graph() : nullptr;
}

Config with_dynamic_batch(Config architecture) {
  Program program(architecture);
  Graph& graph = program.graph;
  if (graph.inputs.empty() || !std::ranges::all_of(graph.inputs, &ValueInfo::has_fixed_samples))
    return architecture;
  const Integer batch = graph.inputs[0].shape[0];
  for (std::vector<ValueInfo>* infos : {&graph.inputs, &graph.outputs}) {
    for (ValueInfo& info : *infos) {
      if (batch < 1 || info.shape.empty() || info.shape[0] != batch) return architecture;
      info.shape[0] = dynamic;
      info.axis_names[0] = "batch";
    }
  }
  std::vector<TensorType> samples;
  for (const ValueInfo& input : graph.inputs)
    samples.push_back({input.shape.range(1, input.shape.size()), input.dtype});
  const auto function = [&](const Tensors& x) { return program.run_blank(x); };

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
           {"opset", "graph", "batch"},
           [](const Blueprint& config) { return onnx::Imported(config); }}};
}
