#include <glia/forecast.hpp>
#include <glia/nn/ensemble.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "nn/ensemble_signature.hpp"
#include "signature/port_codec.hpp"
#include "signature/rollout.hpp"

#include <algorithm>

namespace glia {
namespace {

TensorMap with_forcings(TensorMap state, const TensorMap& forcings) {
  for (const auto& [name, values] : forcings) state.set(name, values);
  return state;
}

}  // namespace

Forecast::Forecast(const Predictor& predictor, const TensorMap& state) : whole_(predictor) {
  rollout_of(*predictor.signature());
  if (predictor.model().is<nn::Ensemble>()) {
    for (const auto& [name, member] : predictor.model().children()) members_.emplace_back(member);
  } else {
    members_ = {predictor};
  }
  restart(state);
}

void Forecast::restart(const TensorMap& state) {
  const std::shared_ptr<const Signature> signature = whole_.signature();
  TensorMap own;
  for (const Field& field : signature->inputs) {
    if (!is_state(*signature, field)) continue;
    if (!state.contains(field.name)) fail<InputError>("the state lacks '{}'", field.name);
    own.set(field.name,
            shaped_as(state[field.name], field.shape, field, field.name).to(DType::float64));
  }
  for (const std::string& name : state.names()) {
    if (!own.contains(name))
      fail<InputError>("'{}' is no part of the model's state; {}", name,
                       suggest(name, own.names()));
  }
  states_.assign(members_.size(), own);
  forcings_ = {};
}

TensorMap Forecast::step(const TensorMap& forcings) {
  for (const std::string& name : forcings.names()) {
    if (states_[0].contains(name))
      fail<InputError>("'{}' is part of the state, not a forcing", name);
  }
  const std::shared_ptr<const Signature> signature = whole_.signature();
  std::vector<TensorMap> next;
  std::vector<std::vector<Tensor>> results;
  TensorMap outputs;
  for (std::size_t i = 0; i < members_.size(); ++i) {
    outputs = members_[i](with_forcings(states_[i], forcings));
    next.push_back(advanced(*signature, states_[i], outputs));
    for (const auto& [name, values] : next[i]) outputs.set(name, latest_of(*signature, values));
    results.emplace_back();
    for (const auto& [name, values] : outputs) results[i].push_back(values);
  }
  for (std::size_t i = 0; members_.size() > 1 && i < whole_.outputs().size(); ++i)
    outputs.set(whole_.outputs()[i].name, nn::ensemble_output(results, whole_.outputs(), i));
  std::tie(states_, forcings_) = std::tie(next, forcings);
  return outputs;
}

Tensor Forecast::in_range() const {
  Tensor flags = members_[0].in_range(with_forcings(states_[0], forcings_));
  for (std::size_t i = 1; i < members_.size(); ++i)
    flags = logical_and(flags, members_[i].in_range(with_forcings(states_[i], forcings_)));
  return flags;
}

}  // namespace glia
