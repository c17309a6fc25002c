#include <glia/autodiff.hpp>

#include "ir/checks.hpp"
#include "ir/custom.hpp"
#include "ir/history.hpp"
#include "ir/lowering.hpp"
#include "ir/observer.hpp"
#include "ir/padding.hpp"
#include "ir/run_once.hpp"
#include "ir/share.hpp"
#include "ir/trace.hpp"
#include "ir/usage.hpp"
#include "ir/value.hpp"
#include "ir/views.hpp"

#include <algorithm>

namespace glia::ir {
namespace {

template <class Predicate>
bool any_value(const Tensors& tensors, Predicate predicate) {
  return std::any_of(tensors.begin(), tensors.end(),
                     [&](const Tensor& tensor) { return predicate(Value::of(tensor)); });
}

SharedCut cut_among(const Tensors& inputs) {
  SharedCut cut;
  for (const Tensor& input : inputs) cut = joined(cut, Value::of(input).cut);
  return cut;
}

/// The inputs must be on one device, but a single number follows the others off the CPU.
Device bring_together(std::string_view operation, Tensors& inputs) {
  const auto leader =
      std::ranges::find_if(inputs, [](const Tensor& x) { return x.device() != Device::cpu(); });
  if (leader == inputs.end()) return Device::cpu();
  const Device device = leader->device();
  for (Tensor& input : inputs) {
    if (input.device() == device) continue;
    if (std::ranges::any_of(Value::of(input).strides, [](auto stride) { return stride != 0; })) {
      fail("{}: the tensors are on different devices, {} on {} and {}; move one with `to`",
           operation, input.type(), input.device(), leader->type());
    }
    input = input.to(device);
  }
  return device;
}

/// Gives the outputs their storage, and fills it.
void compute(Op op, const Attributes& attributes, const Tensors& inputs,
             std::vector<Value>& outputs) {
  Operation operation{op, attributes};
  std::vector<std::shared_ptr<Storage>> operands;
  operands.reserve(inputs.size() + outputs.size());
  for (const Tensor& input : inputs) {
    operation.inputs.push_back(Value::of(input).access());
    operands.push_back(Value::of(input).storage);
  }
  for (Value& output : outputs) {
    output.storage =
        std::make_shared<Storage>(bytes_of(extent(output.layout()), output.type.dtype));
    operation.outputs.push_back(output.access());
    operands.push_back(output.storage);
  }
  if (!is_void(operation))
    run_once(std::move(operation), std::move(operands), outputs[0].type.device);
}

}  // namespace

Tensors perform_all(Op op, Tensors inputs, const Attributes& attributes) {
  const Primitive& rules = primitive(op);
  const bool is_literal = Trace::is_literal();
  if (is_literal && rules.decompose != nullptr) return rules.decompose(attributes, inputs);
  const bool shares = rules.form == Form::view || rules.form == Form::alias;
  for (Tensor& input : inputs) {
    const bool must_copy = op == Op::reshape ? !reshaped(layout_of(input), attributes.as<Shape>())
                                             : rules.needs_row_major && !is_dense(layout_of(input));
    if (must_copy) input = copy(input);
  }
  Trace* const trace = Trace::current();
  if (Trace* const plan = Trace::enclosing(); plan != nullptr && !is_literal && !shares) {
    for (Tensor& input : inputs) {
      if (Value::of(input).is_borrowed()) input = plan->read_anew(input);
    }
  }
  const bool is_effect = trace != nullptr && rules.has_effects();
  const bool is_traced = is_effect || rules.form == Form::host ||
                         any_value(inputs, [](const Value& input) { return input.is_traced(); });
  const bool has_history = GradMode::recording() &&
                           any_value(inputs, [](const Value& input) { return input.has_history; });
  if ((is_traced || has_history) && !shares && op != Op::copy) {
    // The record outlives this call, and the owner of borrowed memory may change it meanwhile.
    for (Tensor& input : inputs) {
      if (Value::of(input).is_borrowed()) input = copy(input);
    }
  }

  const bool has_kernel = !shares && rules.form != Form::host;
  const Device device = has_kernel ? bring_together(rules.name, inputs) : Device();
  const std::vector<Access> results = rules.infer(attributes, inputs);
  std::vector<Value> outputs;
  outputs.reserve(results.size());
  const SharedCut cut = GradMode::recording() ? cut_among(inputs) : nullptr;
  const Tensor used_if = condition_of_result(op, inputs);
  const bool has_replicas = Settings::current().replicas != nullptr;
  bool needs_node = is_traced || is_literal;
  for (const Access& result : results) {
    check_shape(rules.name, result.layout.shape);
    Value& output = outputs.emplace_back(result, device);
    output.has_history = has_history && is_floating(result.dtype);
    if (is_floating(result.dtype)) output.cut = cut;
    output.used_if = used_if;
    if (has_kernel) output.padding = padding_of_result(op, attributes, inputs, output);
    if (has_replicas && !shares) output.share = share_of_result(op, attributes, inputs, output);
    needs_node |= output.has_history;
    if (shares) {
      const Tensor& base = base_of(rules.form, inputs, outputs.size() - 1, results.size());
      output.storage = Value::of(base).storage;
      output.padding = padding_of_result(
          op, attributes, op == Op::alias ? std::span<const Tensor>(inputs) : std::span(&base, 1),
          output);
      if (has_replicas) output.share = share_of_result(op, attributes, {&base, 1}, output);
      output.type.device = op == Op::relocate ? attributes.as<Device>() : base.device();
    } else if (!has_kernel) {
      output.type.device = attributes.as<HostCall>().result_types[outputs.size() - 1].device;
    }
  }
  if (!shares && !is_traced) compute(op, attributes, inputs, outputs);

  Tensors tensors;
  std::shared_ptr<Node> node;
  if (needs_node) {
    node = std::make_shared<Node>(op, attributes, std::exchange(inputs, {}), std::move(outputs));
    if (is_effect) trace->effects.push_back(node);
    tensors = outputs_of(node);
  } else {
    for (Value& output : outputs) {
      tensors.push_back(Value::tensor(std::make_shared<Value>(std::move(output))));
    }
  }
  if (!shares && !is_traced && Observer::is_active()) {
    Observer::tell(rules.name, node ? node->inputs : inputs, tensors);
  }
  return tensors;
}

Tensor perform(Op op, Tensors inputs, const Attributes& attributes) {
  return std::move(perform_all(op, std::move(inputs), attributes)[0]);
}

}  // namespace glia::ir
