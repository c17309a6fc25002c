#include "ir/history.hpp"

#include <glia/autodiff.hpp>

#include "core/settings.hpp"
#include "ir/checks.hpp"

#include <utility>

namespace glia {
namespace ir {

Tensor start_history(Op op, const Tensor& x, const Attributes& attributes) {
  Tensors inputs{x};
  const Value& value = Value::of(inputs[0]);
  std::vector<Value> outputs{Value(value.access(), x.device(), value.storage)};
  outputs[0].has_history = true;
  return outputs_of(
      std::make_shared<Node>(op, attributes, std::move(inputs), std::move(outputs)))[0];
}

Tensor with_gradient_of(const Tensor& stand_in, const Tensor& value) {
  return perform(Op::alias, {stand_in, value});
}

std::vector<Access> same_as_last(const Tensors& inputs, std::size_t count) {
  std::vector<Access> results;
  for (const Tensor& input : std::span(inputs).last(count)) {
    results.push_back(Value::of(input).access());
  }
  return results;
}

Primitive describe_alias() {
  return {.form = Form::alias,
          .infer = [](const Attributes&, const Tensors& inputs) { return same_as_last(inputs, 1); },
          .gradient = [](const Backward& backward) { return backward.gradients; }};
}

Primitive describe_read_parameter() { return describe_alias(); }

}  // namespace ir

Tensor watch(const Tensor& x) {
  ir::check_floating("watch", x);
  return ir::start_history(ir::Op::alias, x);
}

Tensor detach(const Tensor& x) {
  if (!has_history(x)) return x;
  const NoGrad no_grad;
  return ir::perform(ir::Op::alias, {x});
}

bool has_history(const Tensor& x) { return ir::Value::of(x).has_history; }

GradMode::GradMode(bool record)
    : outer_(std::exchange(Settings::current().records_history, record)) {}

GradMode::~GradMode() { Settings::current().records_history = outer_; }

bool GradMode::recording() { return Settings::current().records_history; }

}  // namespace glia
