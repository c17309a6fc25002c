// A module that another language has recorded as a graph of Glia's own operations. Beside "graph",
// which is as in an imported module, its config may have these keys:
// - "training": the graph for training mode, or a text that says why there is none;
// - "layers": the children, which the graphs call by their names;
// - "dtype": that of their first parameter when the graphs were recorded;
// - "python": what only that language needs.
// Either graph may hold another as "one_sample", which takes its place for the inputs that it fits.
#include "core/fault.hpp"
#include "io/architecture.hpp"
#include "nn/builtin.hpp"
#include "onnx/graph_module.hpp"
#include "onnx/interpreter.hpp"
#include "onnx/traits.hpp"

#include <algorithm>

namespace glia::onnx {
namespace {

Graph supported_graph(const Config& table) {
  Graph graph = graph_from(table);
  require_support(graph, newest_opset);
  return graph;
}

struct Mode {
  explicit Mode(const Config& table) : usual(supported_graph(table)) {
    if (const Config* own = table.find("one_sample")) one_sample = supported_graph(*own);
  }

  const Graph& graph_for(const Tensors& inputs) const {
    const auto fits = [](const ValueInfo& info, const Tensor& x) { return info.takes(x.shape()); };
    return one_sample && std::ranges::equal(one_sample->inputs, inputs, fits) ? *one_sample : usual;
  }

  Graph usual;
  std::optional<Graph> one_sample;
};

struct Graphs {
  explicit Graphs(const Config& config) : evaluation(config["graph"]) {
    traits = traits_of(evaluation.usual);
    const Config* const other = config.find("training");
    if (other == nullptr) return;
    if (other->kind() == Config::Kind::text) {
      why_not_training = other->as<std::string>();
      return;
    }
    training.emplace(*other);
    traits.needs_several_samples =
        std::ranges::count(training->usual.nodes, "glia.batch_norm", &Node::op) > 0;
  }

  Mode evaluation;
  std::optional<Mode> training;
  std::string why_not_training;
  nn::Traits traits;
};

class Recorded : public nn::Layer<Recorded, GraphModule> {
 public:
  explicit Recorded(const Config& config)
      : Layer(config), graphs_(std::make_shared<const Graphs>(config)) {
    if (const Config* layers = config.find("layers")) {
      for (const Config& layer : layers->items()) {
        // It is a path, and no module's own name may hold a dot.
        const auto name = layer.get<std::string>("name");
        const Config unnamed = io::without_keys(layer, {"name"});
        layers_.emplace_back(name, nn::make_child(name, unnamed, {}).module);
      }
    }
  }

 protected:
  Tensors forward_many(const Tensors& inputs) const override {
    const Graph& graph = mode().graph_for(inputs);
    check(graph, inputs);
    Scope scope{.opset = newest_opset,
                .native = native_dtype(),
                .working = working_dtype(),
                .device = device()};
    auto info = cells().begin();
    for (const Parameter& parameter : parameters_) scope.values[info++->name].native = parameter;
    for (const Buffer& buffer : buffers_) scope.values[info++->name].native = buffer;
    // A graph may also read its layers' cells. The scope only borrows their names.
    nn::Named<Value> within_layers;
    for (const auto& [name, layer] : layers_) {
      const auto add = [&, &prefix = name](const auto& named_cells) {
        for (const auto& [path, cell] : named_cells)
          within_layers.emplace_back(join_path(prefix, path), Value()).second.native = cell;
      };
      add(layer.named_parameters());
      add(layer.named_buffers());
      scope.values[name].native =
          TensorFunction([&callee = layer](const Tensors& x) { return callee.call(x); });
    }
    for (const auto& [path, value] : within_layers) scope.values[path] = value;
    Values arguments;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      arguments.emplace_back(inputs[i].to(scope.in_use(graph.inputs[i].dtype)));
    Tensors outputs = tensors_of(run(graph, arguments, std::move(scope)));
    for (Tensor& output : outputs) output = output.to(device());
    return outputs;
  }

  void members(nn::Members& members) override {
    GraphModule::members(members);
    for (auto& [name, layer] : layers_) members.add(name, layer);
  }

  void describe(Config& config) const override {
    Config list = Config::list();
    for (const auto& [name, layer] : layers_) list.push_back(layer.config().set("name", name));
    if (!layers_.empty()) config.set("layers", std::move(list));
  }

  void declare(nn::Traits& traits) const override {
    traits = in_working_dtype(graphs_->traits);
    if (layers_.empty() || traits.inputs.size() != 1) return;
    // A child that takes the input as it is knows better where the channels are.
    const Graph& graph = graphs_->evaluation.usual;
    for (const auto& [name, layer] : layers_) {
      const std::vector<nn::Traits::Input> own = layer.traits().inputs;
      const Names reads{name, graph.inputs[0].name};
      if (own.size() == 1 && std::ranges::count(graph.nodes, reads, &Node::inputs) > 0)
        traits.inputs[0].has_channels_last = own[0].has_channels_last;
    }
  }

 private:
  const Mode& mode() const {
    const bool differs = graphs_->training || !graphs_->why_not_training.empty();
    if (!differs || !training()) return graphs_->evaluation;
    if (const auto& own = graphs_->training) return *own;
    fail<InputError>("it runs only in evaluation mode: {}", graphs_->why_not_training);
  }

  std::shared_ptr<const Graphs> graphs_;
  nn::Named<Module> layers_;
};

}  // namespace

nn::ModuleType recorded_type() {
  return {"recorded",
          {"graph", "training", "layers", "dtype", "python"},
          [](const nn::Blueprint& config) { return Recorded(config); }};
}

}  // namespace glia::onnx
