#include "onnx/program.hpp"

#include <glia/compile.hpp>
#include <glia/custom.hpp>

#include "core/arithmetic.hpp"

namespace glia::onnx {
namespace {

Tensor without_gradient(const Tensor& parameter, const std::string& name) {
  const auto refuse = [name](const Tensors&, const Tensors&, const Tensors&) -> Tensors {
    fail<InputError>(
        "'{}' cannot be trained, since PyTorch's exporter merged it with other tensors; export the "
        "model with optimize=False and without dynamo=False, or freeze that parameter",
        name);
  };
  return custom_vjp([](const Tensors& x) { return x; }, refuse)({parameter})[0];
}

}  // namespace

Program::Program(const Config& config)
    : opset(config.get<Integer>("opset")),
      graph(graph_from(config["graph"])),
      cells(infos_from(config["graph"]["parameters"])),
      parameter_count(cells.size()),
      batch(config.get<Integer>("batch", 0)) {
  require_support(graph, opset);
  for (ValueInfo& buffer : infos_from(config["graph"]["buffers"]))
    cells.push_back(std::move(buffer));
  if (const Config* names = config["graph"].find("merged")) merged = names_from(*names);
}

Tensors Program::run_with(const Tensors& stored, const Tensors& inputs,
                          const Scope::Observer& observer) const {
  Scope scope{opset, DType::float32, DType::float32, observer};
  if (parameter_count > 0)
    std::tie(scope.native, scope.working) = std::pair(cells[0].dtype, stored[0].dtype());
  for (std::size_t i = 0; i < cells.size(); ++i)
    scope.values[cells[i].name] = stored[i].to(scope.in_use(cells[i].dtype));
  for (const std::string& name : merged)
    scope.values[name] = without_gradient(scope[name].tensor, name);
  Values arguments;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    arguments.emplace_back(inputs[i].to(scope.in_use(graph.inputs[i].dtype)));
  return tensors_of(run(graph, arguments, std::move(scope)));
}

Tensors Program::run_in_batches(const Tensors& stored, const Tensors& inputs) const {
  const Integer samples = inputs.at(0).size(0),
                runs = std::max<Integer>(ceil_divide(samples, batch), 1);
  std::vector<Tensors> parts, results(graph.outputs.size());
  for (const Tensor& x : inputs) {
    if (x.size(0) != samples)
      fail<InputError>("its inputs have {} and {} samples", samples, x.size(0));
    parts.push_back(chunk(
        pad(x, 0, 0, runs * batch - samples, samples > 0 ? PadMode::replicate : PadMode::constant),
        runs));
  }
  for (Integer i = 0; i < runs; ++i) {
    Tensors arguments;
    for (const Tensors& each : parts) arguments.push_back(each[i]);
    const Tensors outputs = run_with(stored, arguments);
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      const bool is_squeezed = outputs[k].rank() < std::ssize(graph.outputs[k].shape);
      results[k].push_back(is_squeezed ? unsqueeze(outputs[k], 0) : outputs[k]);
    }
  }
  Tensors outputs;
  for (const Tensors& each : results) outputs.push_back(slice(concat(each), 0, 0, samples));
  return outputs;
}

Tensors Program::run_blank(const Tensors& inputs, const Scope::Observer& observer) const {
  Tensors stored;
  for (const ValueInfo& cell : cells) stored.push_back(placeholder({cell.shape, cell.dtype}));
  return run_with(stored, inputs, observer);
}

}  // namespace glia::onnx
