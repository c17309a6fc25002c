#include "onnx/module.hpp"

#include "nn/builtin.hpp"
#include "onnx/graph_module.hpp"
#include "onnx/program.hpp"
#include "onnx/traits.hpp"

namespace glia::onnx {
namespace {

class Imported : public nn::Layer<Imported, GraphModule> {
 public:
  explicit Imported(const Config& config)
      : Layer(config),
        program_(std::make_shared<const Program>(config)),
        traits_(std::make_shared<const nn::Traits>(traits_of(*program_))) {}

  const Graph& graph() const { return program_->graph; }

 protected:
  Tensors forward_many(const Tensors& inputs) const override {
    check(graph(), inputs);
    Tensors stored(parameters_.begin(), parameters_.end());
    stored.insert(stored.end(), buffers_.begin(), buffers_.end());
    Tensors outputs = program_->batch > 0 ? program_->run_in_batches(stored, inputs)
                                          : program_->run_with(stored, inputs);
    for (Tensor& output : outputs) output = output.to(device());
    return outputs;
  }

  void declare(nn::Traits& traits) const override { traits = in_working_dtype(*traits_); }

 private:
  std::shared_ptr<const Program> program_;
  std::shared_ptr<const nn::Traits> traits_;
};

/// What a file gives any import of it: its operators, but for those that hold or name its tensors.
Names operators_in(const Graph& graph) {
  Names operators;
  for (const Node& node : graph.nodes) {
    if (node.op != "Identity" && !node.op.starts_with("Constant"))
      operators.push_back(node.op +
                          to_string(Config::list({node.outputs.begin(), node.outputs.end()})));
  }
  return operators;
}

}  // namespace

const Graph* graph_of(const nn::Module& model) {
  // The copy shares its program with the model.
  return model.is<Imported>() ? &model.as<Imported>().graph() : nullptr;
}

bool are_from_one_file(const Config& a, const Config& b) {
  return a.type() == module_type && b.type() == module_type &&
         a["graph"]["inputs"] == b["graph"]["inputs"] &&
         operators_in(graph_from(a["graph"])) == operators_in(graph_from(b["graph"]));
}

}  // namespace glia::onnx

std::vector<glia::nn::ModuleType> glia::nn::onnx_types() {
  return {{std::string(onnx::module_type),
           {"opset", "graph", "batch"},
           [](const Blueprint& config) { return onnx::Imported(config); }},
          onnx::recorded_type()};
}
