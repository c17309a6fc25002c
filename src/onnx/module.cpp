#include "onnx/module.hpp"

#include "ir/deferred.hpp"
#include "ir/trace.hpp"
#include "nn/builtin.hpp"
#include "onnx/program.hpp"
#include "onnx/traits.hpp"
#include "ops/constants.hpp"
#include "signature/fields.hpp"

namespace glia::onnx {
namespace {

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
    traits_ = std::make_shared<const nn::Traits>(traits_of(*program_));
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
           [](const Blueprint& config) { return onnx::Imported(config); }}};
}
