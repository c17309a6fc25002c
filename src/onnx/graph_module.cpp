#include "onnx/graph_module.hpp"

#include "core/fail.hpp"
#include "ir/deferred.hpp"
#include "ir/trace.hpp"
#include "ops/constants.hpp"

namespace glia::onnx {

GraphModule::GraphModule(const Config& config) : Layer(config) {
  const auto blank = [](const ValueInfo& cell) {
    const Tensor zeros = ir::constant(0, {cell.shape, cell.dtype});
    return ir::is_deferring() ? ir::deferred(zeros) : zeros;
  };
  std::vector<ValueInfo> infos = infos_from(config["graph"]["parameters"]);
  for (const ValueInfo& cell : infos) parameters_.emplace_back(blank(cell));
  for (const ValueInfo& cell : infos_from(config["graph"]["buffers"])) {
    buffers_.emplace_back(blank(cell));
    infos.push_back(cell);
  }
  native_ = parameters_.empty() ? parse_dtype(config.get("dtype", "float32")) : infos[0].dtype;
  cells_ = std::make_shared<const std::vector<ValueInfo>>(std::move(infos));
}

void GraphModule::members(nn::Members& members) {
  auto info = cells().begin();
  for (Parameter& parameter : parameters_) members.add(info++->name, parameter);
  for (Buffer& buffer : buffers_) members.add(info++->name, buffer);
}

DType GraphModule::working_dtype() const {
  if (!parameters_.empty()) return parameters_[0].dtype();
  const std::vector<Parameter> of_children = parameters();
  return of_children.empty() ? native_ : of_children[0].dtype();
}

nn::Traits GraphModule::in_working_dtype(nn::Traits traits) const {
  for (auto* fields : {&traits.declared.inputs, &traits.declared.outputs}) {
    for (Signature::Field& field : *fields) {
      if (field.dtype == native_dtype()) field.dtype = working_dtype();
    }
  }
  return traits;
}

void GraphModule::check(const Graph& graph, const Tensors& inputs) const {
  const std::vector<ValueInfo>& infos = graph.inputs;
  require_inputs(inputs, infos.size(), infos.size());
  for (std::size_t i = 0; i < infos.size(); ++i) {
    if (infos[i].takes(inputs[i].shape()) &&
        (is_floating(infos[i].dtype) || !is_floating(inputs[i].dtype())))
      continue;
    fail<InputError>("the input '{}' must be {} {}, not {}{}", infos[i].name, infos[i].dtype,
                     infos[i].describe_shape(), inputs[i].type(),
                     infos[i].shape.size() == inputs[i].rank() && !infos[i].takes(inputs[i].shape())
                         ? "; for other sizes, export it with dynamic axes"
                         : "");
  }
}

}  // namespace glia::onnx
