#include "c/whole_graph.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include "c/boundary.hpp"
#include "nn/onnx/module.hpp"
#include "ops/replicas.hpp"
#include "train/chunks.hpp"

namespace glia::c {
namespace {

Side variables_of(const std::vector<onnx::Port>& ports) {
  Side side;
  for (const onnx::Port& port : ports) {
    side.variables.push_back({port.name, !port.has_rank       ? Shape{onnx::dynamic}
                                         : port.shape.empty() ? Shape()
                                                              : io::sample_shape(port.shape)});
  }
  return side;
}

void bind_each(Arrays arrays, const Side& side, const char* role, std::vector<Bound>& bound) {
  bound.clear();
  for (const glia_array& array : arrays) {
    const std::int64_t variable = variable_of(array, side, role);
    if (variable == all_variables && side.variables.size() != 1) {
      fail<InputError>("each {} needs its name: {}", role, quoted_list(side.names()));
    }
    bound.push_back({&array, std::max<std::int64_t>(variable, 0), nullptr});
  }
}

/// The shape that the array gives, or the one that its width leaves for the port.
Shape shape_for(const onnx::Port& port, const glia_array& array) {
  Shape shape = port.has_rank ? port.shape : Shape{onnx::dynamic, onnx::dynamic};
  if (!shape.empty()) shape[0] = array.samples;
  if (has_shape_of_rank(array, port.has_rank ? shape.size() - 1 : std::max(array.rank, 0))) {
    shape = with_batch_axis(Shape(std::span(array.shape, array.rank)), array.samples);
  } else if (const auto open = std::ranges::count(shape, onnx::dynamic); open > 1) {
    fail<InputError>("the input '{}' takes {}, so its array needs the shape of a sample", port.name,
                     port.describe_shape());
  } else if (open == 1) {
    *std::ranges::find(shape, onnx::dynamic) =
        array.width / std::max<std::int64_t>(-io::sample_shape(shape).numel(), 1);
  }
  if (!port.takes(shape) || shape.numel() != array.samples * array.width) {
    fail<InputError>(
        "the input '{}' takes {} in row-major order, not {}", port.name, port.describe_shape(),
        shape.numel() == array.samples * array.width ? shape : Shape{array.samples, array.width});
  }
  return shape;
}

Tensor in_place(const glia_array& array, const Shape& shape) {
  return wrap(array.data, {shape, dtype_for(array.dtype)}, row_major(shape));
}

}  // namespace

bool WholeGraph::is_needed_for(const nn::Module& imported) {
  const std::vector<onnx::Port> inputs = onnx::inputs_of(imported.config());
  std::vector<TensorType> samples;
  for (const onnx::Port& port : inputs) {
    if (!port.has_fixed_samples() || (inputs.size() > 1 && !is_floating(port.dtype))) return true;
    samples.push_back({io::sample_shape(port.shape), port.dtype});
  }
  const auto is_real = [](const onnx::Port& port) { return is_floating(port.dtype); };
  return !std::ranges::all_of(onnx::outputs_of(imported.config()), is_real) ||
         !onnx::takes_samples(imported, samples);
}

WholeGraph::WholeGraph(const nn::Module& imported)
    : model_(imported),
      input_ports_(onnx::inputs_of(imported.config())),
      inputs_(variables_of(input_ports_)),
      outputs_(variables_of(onnx::outputs_of(imported.config()))),
      plans_([this](detail::Unpacker arguments, detail::Packed& result) {
        trace(arguments, result);
      }) {}

const Side& WholeGraph::side(glia_role role) const {
  return role == GLIA_INPUT ? inputs_ : outputs_;
}

void WholeGraph::predict(Arrays inputs, Arrays outputs) const {
  thread_local std::vector<Bound> given, wanted;
  thread_local detail::Packed arguments, results;
  bind_each(inputs, inputs_, "input", given);
  sort_each_once(given, inputs_, "input");
  bind_each(outputs, outputs_, "output", wanted);
  require_apart(given, wanted);

  arguments.tensors.clear();
  results.tensors.clear();
  arguments.integers.assign({std::ssize(wanted)});
  for (const Bound& input : given)
    arguments.put(in_place(*input.array, shape_for(input_ports_[input.variable], *input.array)));
  for (const Bound& output : wanted) {
    const glia_array& array = *output.array;
    const std::int64_t rank = array.shape != nullptr ? std::max(array.rank, 0) : 0;
    arguments.integers.insert(arguments.integers.end(),
                              {output.variable, array.dtype, array.samples, array.width, rank});
    arguments.integers.insert(arguments.integers.end(), array.shape, array.shape + rank);
    results.put(in_place(array, {array.samples, array.width}));
  }
  const auto is_empty = [](const glia_array& array) { return array.samples == 0; };
  if (std::ranges::all_of(inputs, is_empty) && std::ranges::all_of(outputs, is_empty)) return;
  const NoGrad no_history;
  const ir::ReplicaScope alone(nullptr);
  plans_.replay(*plans_.traced_for(arguments), arguments, results, nullptr);
}

void WholeGraph::trace(detail::Unpacker arguments, detail::Packed& result) const {
  std::vector<Tensor> inputs(input_ports_.size());
  for (Tensor& input : inputs) input = arguments.take<Tensor>();
  const std::vector<Tensor> outputs = model_.call(inputs);
  for (auto count = arguments.take<std::size_t>(); count > 0; --count) {
    const auto variable = arguments.take<std::size_t>();
    const auto dtype = arguments.take<glia_dtype>();
    const auto samples = arguments.take<std::int64_t>(), width = arguments.take<std::int64_t>();
    Shape sample = Shape::filled(arguments.take<std::size_t>(), 0);
    for (std::int64_t& size : sample) size = arguments.take<std::int64_t>();
    const Tensor y =
        outputs[variable].rank() == 0 ? unsqueeze(outputs[variable], 0) : outputs[variable];
    if (y.size(0) != samples || io::sample_shape(y).numel() != width ||
        (sample.size() + 1 == y.rank() && !same_but_for_unit_axes(sample, io::sample_shape(y)))) {
      fail<InputError>(
          "the output '{}' is {} in row-major order, which its array of {} samples of {} values "
          "does not fit",
          outputs_.variables[variable].name, y.shape(), samples, width);
    }
    result.put(
        reshape(y, {samples, width})
            .to(is_floating(y.dtype()) ? real_dtype_for(dtype, "real outputs") : dtype_for(dtype)));
  }
}

}  // namespace glia::c
