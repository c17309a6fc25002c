#include "signature/rollout.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"

#include <algorithm>
#include <cmath>

namespace glia {
namespace {

void shift_axes(std::optional<Axes>& axes, std::int64_t by) {
  if (!axes) return;
  std::vector<std::int64_t> shifted;
  for (const std::int64_t axis : *axes) {
    if (axis + by >= 0) shifted.push_back(axis + by);
  }
  axes = shifted;
}

}  // namespace

bool is_state(const Signature& signature, const Field& input) {
  return std::ranges::count(targets_of(signature), input.name, &Field::name) > 0;
}

const Signature::Rollout& rollout_of(const Signature& signature) {
  if (!signature.rollout)
    fail<InputError>(R"(the model does not step in time; train it with task = "rollout")");
  const std::int64_t history = signature.rollout->history;
  bool has_state = false;
  for (const Field& output : targets_of(signature)) {
    const auto input = std::ranges::find(signature.inputs, output.name, &Field::name);
    if (input == signature.inputs.end()) continue;
    has_state = true;
    if (output.kind != Kind::real || input->kind != Kind::real)
      fail<InputError>("the state '{}' must hold real numbers, not classes or indices",
                       input->name);
    const Shape wanted = history > 1 ? with_batch_axis(output.shape, history) : output.shape;
    if (history >= 1 && input->shape == wanted) continue;
    fail<InputError>("with a history of {}, the input '{}' needs the shape {}, not {}", history,
                     input->name, wanted, input->shape);
  }
  if (!has_state) fail<InputError>("the model has no state: no output is called as an input");
  return *signature.rollout;
}

void add_history(Signature& signature) {
  const std::int64_t history = signature.rollout ? signature.rollout->history : 1;
  for (Field& field : signature.inputs) {
    if (history == 1 || !is_state(signature, field)) continue;
    field.axes.resize(field.shape.size());
    field.axes.insert(field.axes.begin(), Signature::Axis{"history"});
    field.shape.insert(0, history);
    shift_axes(field.per, 1);
  }
}

Signature as_in_files(Signature signature) {
  if (!signature.rollout || rollout_of(signature).history == 1) return signature;
  for (Field& field : signature.inputs) {
    if (!is_state(signature, field)) continue;
    if (!field.axes.empty()) field.axes.erase(field.axes.begin());
    field.shape.erase(0);
    shift_axes(field.per, -1);
  }
  return signature;
}

Tensor latest_of(const Signature& signature, const Tensor& state) {
  return signature.rollout && signature.rollout->history > 1 ? select(state, 1, -1) : state;
}

TensorMap advanced(const Signature& signature, const TensorMap& state, const TensorMap& outputs) {
  TensorMap next;
  for (const auto& [name, before] : state) {
    const Tensor latest = latest_of(signature, before);
    Tensor after = reshape(outputs[name], latest.shape());
    if (signature.missing >= Missing::mask && is_floating(latest.dtype()))
      after = where(isnan(latest), NAN, after);
    if (before.rank() > after.rank())
      after =
          concat({slice(before, 1, 1, before.size(1)).to(after.dtype()), unsqueeze(after, 1)}, 1);
    next.set(name, after);
  }
  return next;
}

}  // namespace glia
