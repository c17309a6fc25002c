#include "serve/linearization.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"

#include <algorithm>

namespace glia::serve {
namespace {

/// A caller's tensor in the type of the value that it belongs to.
Tensor direction_like(const Tensor& value, const Tensor& given, std::string_view role,
                      std::string_view name) {
  require_shape(role, name, given.shape(), value.shape());
  return reshape(given, value.shape()).to(value.dtype()).to(value.device());
}

}  // namespace

Linearization::Linearization(const Side& inputs, const Side& outputs, const Bound& at,
                             bool in_float64, const std::function<Tensors(const Bound&)>& predict)
    : inputs_(inputs), outputs_(outputs), x_(at) {
  for (std::size_t i = 0; i < inputs.fields.size(); ++i) {
    if (has_derivative(inputs, i)) variables_.push_back(i);
  }
  if (variables_.empty())
    fail<InputError>("the model's inputs are indices, which have no derivatives");
  if (at.form == Bound::Form::line && variables_.size() == inputs.fields.size()) {
    variables_.resize(1);
  } else {
    x_ = {Bound::Form::fields, separated(inputs, at)};
  }
  for (const std::size_t i : variables_) {
    Tensor& x = x_.tensors[i];
    x = watch(in_float64 || !is_floating(x.dtype()) ? x.to(DType::float64) : x);
  }
  y_ = {Bound::Form::ports, predict(x_)};
}

Bound Linearization::tangent(const Direction& changes) const {
  Tensors given(x_.tensors.size());
  if (!changes.is_line()) {
    for (std::size_t i = 0; i < changes.tensors.size(); ++i)
      given[changes.positions[i]] = changes.tensors[i];
  } else if (x_.form == Bound::Form::line) {
    given = changes.tensors;
  } else {
    given = separated(inputs_, {Bound::Form::line, changes.tensors});
  }
  Tensors moved, steps, reals;
  for (const std::size_t i : variables_) {
    if (!given[i].defined()) continue;
    moved.push_back(x_.tensors[i]);
    steps.push_back(direction_like(moved.back(), given[i], change_role,
                                   changes.is_line() ? "" : inputs_.fields[i].name.c_str()));
  }
  for (const Tensor& y : y_.tensors) {
    if (is_floating(y.dtype())) reals.push_back(y);
  }
  const Tensors found = jvp(reals, moved, steps);
  auto next = found.begin();
  Bound result = y_;
  for (Tensor& y : result.tensors) y = is_floating(y.dtype()) ? *next++ : zeros_like(y);
  return result;
}

Bound Linearization::adjoint(const Direction& gradients) const {
  const Tensors all =
      gradients.is_line() ? Tensors{in_line(outputs_, y_)} : separated(outputs_, y_);
  Tensors values, weights;
  for (std::size_t i = 0; i < gradients.tensors.size(); ++i) {
    const std::int64_t position = gradients.is_line() ? 0 : gradients.positions[i];
    if (!is_floating(all[position].dtype())) continue;
    values.push_back(all[position]);
    weights.push_back(
        direction_like(values.back(), gradients.tensors[i], gradient_role,
                       gradients.is_line() ? "" : outputs_.fields[position].name.c_str()));
  }
  return pulled_back(values, weights);
}

/// One gradient for each output serves all samples.
Tensor Linearization::jacobians() const {
  Tensors rows;
  for (const Tensor& output : unbind(in_line(outputs_, y_), 1))
    rows.push_back(in_line(inputs_, pulled_back({output}, {ones_like(output)})));
  return stack(rows, 1);
}

Bound Linearization::pulled_back(const Tensors& values, const Tensors& gradients) const {
  Tensors watched;
  watched.reserve(variables_.size());
  for (const std::size_t i : variables_) watched.push_back(x_.tensors[i]);
  const Tensors found = vjp(values, watched, gradients);
  Bound result{x_.form, Tensors(x_.tensors.size())};
  for (std::size_t i = 0; i < found.size(); ++i) result.tensors[variables_[i]] = found[i];
  for (std::size_t i = 0; i < result.tensors.size(); ++i) {
    if (!result.tensors[i].defined())
      result.tensors[i] = zeros_like(x_.tensors[i]).to(found[0].dtype());
  }
  return result;
}

}  // namespace glia::serve
