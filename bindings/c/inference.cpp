#include "c/inference.hpp"

#include "c/boundary.hpp"
#include "ops/replicas.hpp"
#include "train/job/preflight.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include <bit>

namespace glia::c {

/// Each thread has one, whose lists keep their memory.
struct Inference::Call {
  std::vector<Bound> inputs, outputs;
  std::int32_t* flags = nullptr;
  std::int64_t samples = 0;
  detail::Packed arguments, results;
};

Inference::Inference(const nn::Module& model, const Schema& schema, const Side& outputs,
                     Ranges ranges)
    : model_(model),
      schema_(schema),
      outputs_(outputs),
      ranges_(std::move(ranges)),
      jacobian_{.shape = {outputs.shape.numel(), schema.inputs.shape.numel()}},
      plans_([this](detail::Unpacker arguments, detail::Packed& result) {
        trace(arguments, result);
      }) {}

Inference::Call& Inference::begin(Arrays inputs) const {
  thread_local Call call;
  call.inputs.clear();
  call.outputs.clear();
  call.samples = inputs[0].samples;
  bind_all(inputs, schema_.inputs, "input", call.samples, call.inputs);
  return call;
}

void Inference::predict(Arrays inputs, Arrays outputs) const {
  Call& call = begin(inputs);
  for (const glia_array& output : outputs)
    call.outputs.push_back(bind(output, outputs_, "output", call.samples));
  for (const Bound& input : call.inputs) {
    if (is_floating(schema_.input_dtype)) break;
    job::check_indices(column_of(input.rows(0, call.samples), "an input"), model_);
  }
  run(Task::predict, call);
}

void Inference::flag_in_range(Arrays inputs, std::int32_t* flags, std::int64_t count) const {
  Call& call = begin(inputs);
  if (count != call.samples)
    fail<InputError>("there are {} flags for {} samples", count, call.samples);
  call.flags = count > 0 ? not_null(flags, "flags") : nullptr;
  run(Task::flag, call);
}

void Inference::differentiate(Arrays inputs, const glia_array& jacobians) const {
  if (!is_floating(schema_.input_dtype)) fail<InputError>("the model's inputs are indices");
  Call& call = begin(inputs);
  glia_array unnamed = jacobians;
  unnamed.name = nullptr;
  call.outputs.push_back(bind(unnamed, jacobian_, "array of Jacobians", call.samples));
  run(Task::differentiate, call);
}

/// In runs of a power of two, so that a few plans serve all counts.
void Inference::run(Task task, Call& call) const {
  constexpr std::uint64_t longest_run = 256;
  require_apart(call.inputs, call.outputs);
  const GradMode history(task == Task::differentiate);
  const ir::ReplicaScope alone(nullptr);
  detail::Packed &arguments = call.arguments, &results = call.results;
  arguments.integers.assign(
      {static_cast<int>(task), std::ssize(call.inputs), std::ssize(call.outputs)});
  for (const Bound& output : call.outputs) {
    arguments.integers.insert(arguments.integers.end(), {output.variable, output.array->dtype});
  }
  for (std::int64_t first = 0, count = 0; first < call.samples; first += count) {
    count = std::bit_floor(std::min<std::uint64_t>(call.samples - first, longest_run));
    arguments.tensors.clear();
    results.tensors.clear();
    for (const Bound& input : call.inputs) arguments.put(input.rows(first, count));
    for (const Bound& output : call.outputs) results.put(output.rows(first, count));
    if (task == Task::flag) results.put(wrap(call.flags + first, {{count}, DType::int32}, {1}));
    plans_.replay(*plans_.traced_for(arguments), arguments, results, nullptr);
  }
}

void Inference::trace(detail::Unpacker arguments, detail::Packed& result) const {
  const auto task = static_cast<Task>(arguments.take<int>());
  std::vector<Tensor> parts(arguments.take<std::size_t>());
  for (Tensor& part : parts) part = arguments.take<Tensor>();
  const Tensor inputs = joined(schema_.inputs, parts);
  if (task == Task::flag) {
    return result.put(lies_within(inputs, ranges_.least, ranges_.most).to(DType::int32));
  }
  const Tensor all = task == Task::predict ? outputs_of(inputs) : jacobians_of(inputs);
  for (auto count = arguments.take<std::size_t>(); count > 0; --count) {
    const auto variable = arguments.take<std::int64_t>();
    const Tensor wanted = task == Task::differentiate ? all
                          : variable == all_variables ? in_line(outputs_, all)
                                                      : outputs_.separate(all)[variable];
    result.put(wanted.to(real_dtype_for(arguments.take<glia_dtype>(), "outputs")));
  }
}

Tensor Inference::outputs_of(const Tensor& inputs) const {
  return schema_.interpret(model_(schema_.normalize_inputs(inputs)));
}

/// Samples do not act on each other in evaluation mode, so one gradient serves all of them.
Tensor Inference::jacobians_of(const Tensor& inputs) const {
  const Tensor x = watch(is_floating(inputs.dtype()) ? inputs : inputs.to(DType::float64));
  std::vector<Tensor> rows;
  for (const Tensor& output : unbind(in_line(outputs_, outputs_of(x)), 1)) {
    rows.push_back(in_line(schema_.inputs, grad(sum(output), x)));
  }
  return stack(rows, 1);
}

}  // namespace glia::c
