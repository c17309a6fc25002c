#include "ir/history.hpp"

#include <glia/autodiff.hpp>

#include "core/settings.hpp"
#include "ir/cell_observer.hpp"
#include "ir/checks.hpp"
#include "ir/custom.hpp"
#include "ir/padding.hpp"

#include <algorithm>
#include <utility>

namespace glia {
namespace ir {

Tensor start_history(Op op, const Tensor& x, const Attributes& attributes) {
  Tensors inputs{x};
  const Value& value = Value::of(inputs[0]);
  std::vector<Value> outputs{Value(value.access(), x.device(), value.storage)};
  outputs[0].has_history = true;
  outputs[0].cut = value.cut;
  outputs[0].padding = value.padding;
  if (op == Op::alias) outputs[0].share = value.share;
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

Nodes history_of(const Tensors& ys) { return nodes_behind(ys, &Value::has_history); }

std::span<const ParameterRead> parameters_of(const Node& node) {
  if (node.op == Op::read_parameter) return {&node.attributes.as<ParameterRead>(), 1};
  if (node.op == Op::custom) return node.attributes.as<CustomGradient>().parameters;
  return {};
}

Ancestors ancestors_of(const Tensors& ys) {
  Ancestors ancestors;
  for (const auto& node : history_of(ys)) {
    ancestors.insert(node);
    for (const ParameterRead& parameter : parameters_of(*node)) ancestors.insert(parameter);
  }
  return ancestors;
}

SharedCut cut_of(const Tensor& x, const char* cause) {
  const Value& value = Value::of(x);
  if (!value.has_history) return value.cut;
  Cut cut = value.cut ? *value.cut : Cut();
  for (const auto& ancestor : ancestors_of({x})) cut.emplace(ancestor, cause);
  return pruned(std::move(cut));
}

SharedCut pruned(Cut cut) {
  std::erase_if(cut, [](const auto& entry) { return entry.first.expired(); });
  return cut.empty() ? nullptr : std::make_shared<const Cut>(std::move(cut));
}

SharedCut joined(const SharedCut& a, const SharedCut& b) {
  const auto covers = [](const Cut& whole, const Cut& part) {
    return std::ranges::all_of(part, [&](const auto& entry) {
      return entry.first.expired() || whole.contains(entry.first);
    });
  };
  if (!b || a == b || (a && covers(*a, *b))) return a;
  if (!a || covers(*b, *a)) return b;
  Cut both = *a;
  both.insert(b->begin(), b->end());
  return pruned(std::move(both));
}

Primitive describe_alias() {
  return {.form = Form::alias,
          .infer = [](const Attributes&, const Tensors& inputs) { return same_as_last(inputs, 1); },
          .gradient = [](const Backward& backward) { return backward.gradients; },
          .tangent = [](const Forward& forward) { return Tensors{forward.tangents[0]}; },
          .batched = batched_alias};
}

Primitive describe_read_parameter() { return describe_alias(); }

}  // namespace ir

Tensor watch(const Tensor& x) {
  ir::check_floating("watch", x);
  if (ir::CellObserver* observer = ir::CellObserver::current) observer->on_watch();
  return ir::start_history(ir::Op::alias, x);
}

Tensor detach(const Tensor& x) {
  if (!has_history(x) && !ir::Value::of(x).cut) return x;
  const NoGrad no_grad;
  return ir::perform(ir::Op::alias, {x});
}

bool has_history(const Tensor& x) { return ir::Value::of(x).has_history; }

Target::Target(Tensor tensor) {
  const ir::Node* node = tensor.defined() ? ir::Value::of(tensor).node : nullptr;
  if (node != nullptr && node->op == ir::Op::read_parameter) {
    parameter_ = ir::CellState::parameter(node->attributes.as<ir::ParameterRead>());
  } else {
    tensor_ = std::move(tensor);
  }
}

GradMode::GradMode(bool record)
    : outer_(std::exchange(Settings::current().records_history, record)) {}

GradMode::~GradMode() { Settings::current().records_history = outer_; }

bool GradMode::recording() { return Settings::current().records_history; }

}  // namespace glia
