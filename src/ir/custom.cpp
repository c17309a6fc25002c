// Functions with a user's own gradient, and calls out to a user's code.
#include "ir/custom.hpp"

#include <glia/autodiff.hpp>

#include "ir/checks.hpp"
#include "ir/history.hpp"
#include "ir/padding.hpp"
#include "ir/views.hpp"

#include <algorithm>

namespace glia {
namespace ir {
namespace {

constexpr const char* cut_by_capture =
    "the function of a `custom_vjp`, `custom_jvp` or `host_call` captures it. Pass it as an input "
    "and give its gradient, or `detach` it there";

/// As `attach_gradient`, for outputs whose own history can only come from captures.
Tensors attach_users_gradient(const Tensors& inputs, const Tensors& outputs,
                              CustomGradient gradient) {
  Tensors results = attach_gradient(inputs, outputs, std::move(gradient));
  for (std::size_t i = 0; i < results.size() && GradMode::recording(); ++i) {
    SharedCut& cut = Value::of(results[i]).cut;
    cut = joined(cut, cut_of(outputs[i], cut_by_capture));
  }
  return results;
}

/// What the function captures shows only when it runs, so the results stand for that until then.
Tensors record_host_call(HostCall call, const Tensors& inputs) {
  const auto targets = call.targets = std::make_shared<Ancestors>();
  Tensors results = perform_all(Op::host_call, inputs, Attributes::of(std::move(call)));
  for (const Tensor& result : results) {
    if (is_floating(result.dtype())) Value::of(result).cut = pruned({{{targets, cut_by_capture}}});
  }
  return results;
}

Tensors call_backward(const BackwardFunction& backward, const Backward& at) {
  const Tensors inputs(at.inputs.begin(), at.inputs.end() - std::ssize(at.outputs));
  Tensors output_gradients;
  for (std::size_t i = 0; i < at.outputs.size(); ++i) {
    output_gradients.push_back(or_zeros(at.gradients[i], at.outputs[i]));
  }
  Tensors gradients = backward(inputs, at.outputs, output_gradients);
  if (gradients.size() != inputs.size()) {
    fail("custom_vjp: backward gave {} gradients for {} inputs", gradients.size(), inputs.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (at.needs[i] && gradients[i].defined() && gradients[i].type() != inputs[i].type()) {
      fail("custom_vjp: backward gave {} as the gradient of input {}, which is {}",
           gradients[i].type(), i, inputs[i].type());
    }
  }
  return gradients;
}

Tensors call_tangent(const TangentFunction& tangent, const Forward& at) {
  const Tensors inputs(at.inputs.begin(), at.inputs.end() - std::ssize(at.outputs));
  Tensors input_tangents;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    input_tangents.push_back(or_zeros(at.tangents[i], inputs[i]));
  Tensors tangents = tangent(inputs, at.outputs, input_tangents);
  if (tangents.size() != at.outputs.size())
    fail("custom_jvp: the rule gave {} tangents for {} outputs", tangents.size(),
         at.outputs.size());
  for (std::size_t i = 0; i < tangents.size(); ++i) {
    if (at.needs[i] && tangents[i].defined() && tangents[i].type() != at.outputs[i].type()) {
      fail("custom_jvp: the rule gave {} as the tangent of output {}, which is {}",
           tangents[i].type(), i, at.outputs[i].type());
    }
  }
  return tangents;
}

}  // namespace

Tensors detached(Tensors tensors) {
  for (Tensor& tensor : tensors) tensor = detach(tensor);
  return tensors;
}

std::vector<Device> devices_of(const Tensors& tensors) {
  std::vector<Device> devices(tensors.size());
  std::ranges::transform(tensors, devices.begin(), &Tensor::device);
  return devices;
}

Tensors HostCall::operator()(const Tensors& inputs) const {
  Tensors results = function(inputs);
  if (results.size() != result_types.size()) {
    fail("host_call: the function gave {} results, not {}", results.size(), result_types.size());
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].type() != result_types[i]) {
      fail("host_call: result {} is {}, not {}", i, results[i].type(), result_types[i]);
    }
    const SharedCut cut =
        targets && !targets->empty() ? cut_of(results[i], cut_by_capture) : nullptr;
    if (cut && std::ranges::any_of(*targets, [&](auto& target) { return cut->contains(target); })) {
      fail("grad: the result depends on a target that no gradient can reach: {}", cut_by_capture);
    }
    results[i] = owned(results[i]);
  }
  return results;
}

Primitive describe_custom() {
  return {
      .form = Form::alias,
      .infer =
          [](const Attributes& attributes, const Tensors& inputs) {
            return same_as_last(inputs, attributes.as<CustomGradient>().outputs);
          },
      .gradient = [](const Backward& at) { return at.attributes.as<CustomGradient>().rule(at); }};
}

Primitive describe_host_call() {
  return {.form = Form::host,
          .infer =
              [](const Attributes& attributes, const Tensors&) {
                std::vector<Access> results;
                for (const TensorType& type : attributes.as<HostCall>().result_types) {
                  check_shape("host_call", type.shape);
                  results.push_back({type.dtype, dense(type.shape)});
                }
                return results;
              },
          .may_fail = true};
}

Tensors attach_gradient(Tensors inputs, const Tensors& outputs,
                        std::function<Tensors(const Backward&)> rule, std::vector<bool> leads_on) {
  return attach_gradient(std::move(inputs), outputs,
                         CustomGradient{.rule = std::move(rule), .leads_on = std::move(leads_on)});
}

Tensors attach_gradient(Tensors inputs, const Tensors& outputs, CustomGradient gradient) {
  for (Tensor& input : inputs) input = owned(input);
  for (const Tensor& output : outputs) inputs.push_back(detach(output));
  gradient.outputs = outputs.size();
  return perform_all(Op::custom, std::move(inputs), Attributes::of(std::move(gradient)));
}

}  // namespace ir

TensorFunction custom_vjp(TensorFunction forward, BackwardFunction backward) {
  if (!forward || !backward) fail("custom_vjp: needs both a forward and a backward function");
  return [forward = std::move(forward), backward = std::move(backward)](const ir::Tensors& inputs) {
    return ir::attach_users_gradient(inputs, forward(ir::detached(inputs)),
                                     {.rule = std::bind_front(ir::call_backward, backward)});
  };
}

TensorFunction custom_jvp(TensorFunction forward, TangentFunction tangent) {
  if (!forward || !tangent) fail("custom_jvp: needs both a forward function and a rule");
  return [forward = std::move(forward), tangent = std::move(tangent)](const ir::Tensors& inputs) {
    return ir::attach_users_gradient(inputs, forward(ir::detached(inputs)),
                                     {.tangent = std::bind_front(ir::call_tangent, tangent)});
  };
}

std::vector<Tensor> host_call(TensorFunction function, const std::vector<Tensor>& inputs,
                              std::vector<TensorType> result_types) {
  if (!function) fail("host_call: the function is empty");
  ir::HostCall call{std::move(function), ir::devices_of(inputs), std::move(result_types)};
  const ir::Tensors arguments = ir::detached(inputs);
  const bool is_traced = ir::Trace::current() != nullptr ||
                         std::any_of(inputs.begin(), inputs.end(),
                                     [](auto& input) { return ir::Value::of(input).is_traced(); });
  ir::Tensors results =
      is_traced ? ir::record_host_call(std::move(call), arguments) : call(arguments);
  const auto is_padded = [](const Tensor& x) { return !ir::paddings_of(x).empty(); };
  if (const auto padded = std::ranges::find_if(inputs, is_padded); padded != inputs.end()) {
    for (Tensor& result : results) result = ir::with_padding_like(result, *padded);
  }
  const auto refuse = [](const ir::Backward&) -> ir::Tensors {
    fail("host_call: has no gradient; give it one with `custom_vjp`, or `detach` its inputs");
  };
  return ir::attach_users_gradient(inputs, results, {.rule = refuse});
}

}  // namespace glia
