// Functions with a user's own gradient, and calls out to a user's code.
#include "ir/custom.hpp"

#include <glia/autodiff.hpp>

#include "ir/checks.hpp"
#include "ir/history.hpp"
#include "ir/views.hpp"

#include <algorithm>

namespace glia {
namespace ir {
namespace {

/// The attributes of `custom`, whose inputs are the function's and then its finished outputs.
struct CustomGradient {
  BackwardFunction backward;
  std::size_t outputs;

  friend bool operator==(const CustomGradient& /*a*/, const CustomGradient& /*b*/) { return false; }
};

Tensors custom_gradient(const Backward& at) {
  const Tensors inputs(at.inputs.begin(), at.inputs.end() - std::ssize(at.outputs));
  Tensors output_gradients;
  for (std::size_t i = 0; i < at.outputs.size(); ++i) {
    output_gradients.push_back(or_zeros(at.gradients[i], at.outputs[i]));
  }
  Tensors gradients =
      at.attributes.as<CustomGradient>().backward(inputs, at.outputs, output_gradients);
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
    results[i] = owned(detach(results[i]));
  }
  return results;
}

Primitive describe_custom() {
  return {.form = Form::alias,
          .infer =
              [](const Attributes& attributes, const Tensors& inputs) {
                return same_as_last(inputs, attributes.as<CustomGradient>().outputs);
              },
          .gradient = custom_gradient};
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

/// `outputs`, made from `inputs` without history, with `backward` as their gradient rule.
static Tensors attach_gradient(Tensors inputs, const Tensors& outputs, BackwardFunction backward) {
  for (Tensor& input : inputs) input = owned(input);
  for (const Tensor& output : outputs) inputs.push_back(detach(output));
  return perform_all(Op::custom, std::move(inputs),
                     Attributes::of(CustomGradient{std::move(backward), outputs.size()}));
}

}  // namespace ir

TensorFunction custom_vjp(TensorFunction forward, BackwardFunction backward) {
  if (!forward || !backward) fail("custom_vjp: needs both a forward and a backward function");
  return [forward = std::move(forward), backward = std::move(backward)](const ir::Tensors& inputs) {
    return ir::attach_gradient(inputs, forward(ir::detached(inputs)), backward);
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
  const ir::Tensors results =
      is_traced ? ir::perform_all(ir::Op::host_call, arguments, ir::Attributes::of(std::move(call)))
                : call(arguments);
  return ir::attach_gradient(inputs, results, [](auto&, auto&, auto&) -> ir::Tensors {
    fail("host_call: has no gradient; give it one with `custom_vjp`, or `detach` its inputs");
  });
}

}  // namespace glia
