#include <glia/control.hpp>
#include <glia/nn/recurrent.hpp>

#include "core/fail.hpp"
#include "core/spec.hpp"
#include "nn/builtin.hpp"
#include "nn/weights.hpp"
#include "ops/dtypes.hpp"

namespace glia::nn {
namespace {

using Tensors = std::vector<Tensor>;
using Integer = std::int64_t;

// Both steps take the projections of the input and of the hidden state: [batch, gates * hidden].

RecurrentState lstm_step(const Tensor& input, const Tensor& hidden, const RecurrentState& state) {
  const Tensors gates = chunk(input + hidden, 4, 1);  // input, forget, candidate, output
  const Tensor cell = sigmoid(gates[1]) * state.cell + sigmoid(gates[0]) * tanh(gates[2]);
  return {sigmoid(gates[3]) * tanh(cell), cell};
}

RecurrentState gru_step(const Tensor& input, const Tensor& hidden, const RecurrentState& state) {
  const Tensors x = chunk(input, 3, 1);  // reset, update, candidate
  const Tensors h = chunk(hidden, 3, 1);
  const Tensor candidate = tanh(x[2] + sigmoid(x[0] + h[0]) * h[2]);
  return {lerp(candidate, state.hidden, sigmoid(x[1] + h[1]))};
}

/// One part of the state, for each layer and direction.
Tensors starting_values(const Tensor& given, const TensorType& type) {
  if (!given.defined()) return unbind(zeros(type.shape, type.dtype, type.device));
  if (given.type() != type) fail("the state must be {}, not {}", type, given.type());
  return unbind(given);
}

template <class Kind>
ModuleType recurrent_type(const char* name) {
  return {name,
          {"in", "out", "num_layers", "bias", "dropout", "bidirectional"},
          [](const Blueprint& b) {
            return Kind(b.input_size("in", -1), b.get<Integer>("out"),
                        {b.get<Integer>("num_layers", 1), b.get("bias", true),
                         b.get("dropout", 0.0), b.get("bidirectional", false)});
          }};
}

}  // namespace

Recurrent::Recurrent(bool has_cell, Integer in, Integer hidden, const RecurrentOptions& options)
    : Layer(Spec(has_cell ? "lstm" : "gru")
                .at_least("in", in)
                .at_least("out", hidden)
                .at_least("num_layers", options.num_layers)
                .set("bias", options.bias)
                .fraction("dropout", options.dropout)
                .require(options.dropout == 0 || options.num_layers > 1, "dropout",
                         "acts between layers, so it needs two or more")
                .set("bidirectional", options.bidirectional)),
      has_cell_(has_cell),
      options_(options) {
  const Integer directions = options.bidirectional ? 2 : 1;
  const Integer rows = (has_cell ? 4 : 3) * hidden;
  for (Integer i = 0; i < options.num_layers * directions; ++i) {
    Weights& weights = weights_.emplace_back();
    weights.input = uniform_parameter({rows, i < directions ? in : directions * hidden}, hidden);
    weights.hidden = uniform_parameter({rows, hidden}, hidden);
    if (!options.bias) continue;
    weights.input_bias = uniform_parameter({rows}, hidden);
    weights.hidden_bias = uniform_parameter({rows}, hidden);
  }
}

void Recurrent::declare(Traits& traits) const {
  traits.inputs = {{.has_channels_last = true, .rank = 3}};
}

void Recurrent::members(Members& members) {
  const std::size_t directions = options_.bidirectional ? 2 : 1;
  for (std::size_t i = 0; i < weights_.size(); ++i) {
    const std::string suffix =
        fmt::format("_l{}{}", i / directions, i % directions == 1 ? "_reverse" : "");
    members.add("weight_ih" + suffix, weights_[i].input);
    members.add("weight_hh" + suffix, weights_[i].hidden);
    members.add("bias_ih" + suffix, weights_[i].input_bias);
    members.add("bias_hh" + suffix, weights_[i].hidden_bias);
  }
}

// Sequences are [time, batch, width] in here, so that each step's rows lie together.
RecurrentOutput Recurrent::scan(const Weights& weights, const Tensor& x, RecurrentState state,
                                bool reverse) const {
  // In bfloat16, a state would lose the small changes of each step.
  const auto wide = [](const Parameter& weight) { return ir::widened(if_any(weight)); };
  if (x.dtype() != weights.input.dtype())
    fail("the input is {}, and the weights are {}", x.dtype(), weights.input.dtype());
  const Tensor weight = wide(weights.hidden);
  Tensor input_bias = wide(weights.input_bias), bias = wide(weights.hidden_bias);
  // An LSTM only adds its two biases, which then need one gradient and not one for each step.
  if (has_cell_ && bias.defined()) input_bias += std::exchange(bias, {});
  using Pair = std::pair<Tensor, Tensor>;
  const auto step = [&](const Pair& before, const Tensor& input) {
    const auto [hidden, cell] = (has_cell_ ? lstm_step : gru_step)(
        input, linear(before.first, weight, bias), {before.first, before.second});
    return std::pair(Pair(hidden, cell), hidden);
  };
  const auto [last, outputs] = glia::scan(
      step, Pair(ir::widened(state.hidden), has_cell_ ? ir::widened(state.cell) : Tensor()),
      linear(ir::widened(x), wide(weights.input), input_bias), {reverse});
  return {outputs.to(x.dtype()),
          {last.first.to(x.dtype()), has_cell_ ? last.second.to(x.dtype()) : Tensor()}};
}

RecurrentOutput Recurrent::run_layers(const Tensor& x, const RecurrentState& state) const {
  const Integer in = weights_[0].input.shape()[1];
  if (x.rank() != 3 || x.size(1) == 0 || x.size(2) != in) {
    fail("the input must be [batch, time, {}] with one step or more, not {}", in, x.shape());
  }
  if (state.cell.defined() && !has_cell_) fail("its state has no cell");
  const TensorType type{
      {std::ssize(weights_), x.size(0), weights_[0].hidden.shape()[1]}, x.dtype(), x.device()};
  Tensors hidden = starting_values(state.hidden, type);
  Tensors cell = starting_values(state.cell, type);

  const std::size_t directions = options_.bidirectional ? 2 : 1;
  Tensor sequence = transpose(x, 0, 1);
  for (std::size_t first = 0; first < weights_.size(); first += directions) {
    if (first > 0 && options_.dropout > 0 && training()) {
      // With the samples first, the mask does not depend on how ranks share them.
      sequence = transpose(dropout(transpose(sequence, 0, 1), options_.dropout), 0, 1);
    }
    Tensors outputs;
    for (std::size_t i = first; i < first + directions; ++i) {
      const RecurrentOutput output = scan(weights_[i], sequence, {hidden[i], cell[i]}, i > first);
      outputs.push_back(output.sequence);
      hidden[i] = output.state.hidden;
      cell[i] = output.state.cell;
    }
    sequence = concat(outputs, -1);
  }
  return {transpose(sequence, 0, 1), {stack(hidden), has_cell_ ? stack(cell) : Tensor()}};
}

RecurrentOutput Recurrent::run(const Tensor& x, const RecurrentState& state) const {
  RecurrentOutput output;
  enter({x, state.hidden, state.cell}, [&] { output = run_layers(x, state); });
  return output;
}

Tensors Recurrent::forward_many(const Tensors& inputs) const {
  if (inputs.size() == 1) return {run_layers(inputs[0], {}).sequence};
  const std::size_t count = has_cell_ ? 3 : 2;
  require_inputs(inputs, count, count);
  const auto [sequence, state] =
      run_layers(inputs[0], {inputs[1], has_cell_ ? inputs[2] : Tensor()});
  Tensors outputs{sequence, state.hidden, state.cell};
  outputs.resize(count);
  return outputs;
}

std::vector<ModuleType> recurrent_types() {
  return {recurrent_type<LSTM>("lstm"), recurrent_type<GRU>("gru")};
}

}  // namespace glia::nn
