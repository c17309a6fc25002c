// RNN, GRU and LSTM, as scans over time.
#include <glia/control.hpp>

#include "onnx/interpreter.hpp"

#include <algorithm>
#include <functional>

namespace glia::onnx {
namespace {

enum Input : std::uint8_t {
  sequence_input,
  input_weights,
  hidden_weights,
  biases,
  lengths,
  first_state,
  peepholes = 7
};

/// One direction of a layer.
struct Pass {
  const Call& call;
  Integer direction;
  Names activations;
  /// Of the hidden state.
  Tensor weight, bias;

  Tensor activate(std::size_t which, const Tensor& given) const {
    // ONNX Runtime does not clip the cell, which the third function takes.
    const double limit = call.real("clip", 0);
    const Tensor x = call.has("clip") && which < 2 ? clamp(given, -limit, limit) : given;
    const std::string& name = activations[which];
    if (name == "Sigmoid" || name == "Tanh") return name == "Tanh" ? tanh(x) : sigmoid(x);
    if (name == "Relu" || name == "Softsign") return name == "Relu" ? relu(x) : softsign(x);
    fail("the activation {} is not supported", name);
  }
};

// A step takes the projected input and the state, whose first part is the output.

Tensors plain_step(const Pass& pass, const Tensor& x, const Tensors& state) {
  return {pass.activate(0, x + linear(state[0], pass.weight, pass.bias))};
}

Tensors gated_step(const Pass& pass, const Tensor& input, const Tensors& state) {
  const Tensors x = chunk(input, 3, 1);  // update, reset, candidate
  const Tensors h = chunk(linear(state[0], pass.weight, pass.bias), 3, 1);
  const Tensor reset = pass.activate(0, x[1] + h[1]);
  const Tensor recalled =
      pass.call.flag("linear_before_reset")
          ? reset * h[2]
          : linear(reset * state[0], chunk(pass.weight, 3)[2], chunk(pass.bias, 3)[2]);
  return {lerp(pass.activate(1, x[2] + recalled), state[0], pass.activate(0, x[0] + h[0]))};
}

Tensors memory_step(const Pass& pass, const Tensor& x, const Tensors& state) {
  // input, output, forget, candidate
  const Tensors sums = chunk(x + linear(state[0], pass.weight, pass.bias), 4, 1);
  const auto gate = [&](std::size_t which, const Tensor& cell) {
    if (!pass.call.has(peepholes)) return pass.activate(0, sums[which]);
    return pass.activate(
        0, sums[which] + chunk(pass.call[peepholes][pass.direction], 3)[which] * cell);
  };
  const Tensor cell = gate(2, state[1]) * state[1] + gate(0, state[1]) * pass.activate(1, sums[3]);
  return {gate(1, cell) * pass.activate(2, cell), cell};
}

struct Kind {
  Tensors (*step)(const Pass&, const Tensor&, const Tensors&);
  std::size_t state_parts;
  Names activations;
};

/// Between the call's layout and the one with time, or the directions, first.
Tensor relaid(const Call& call, const Tensor& x) {
  return call.flag("layout") ? transpose(x, 0, 1) : x;
}

/// All outputs as [time, batch, hidden], and then the final state.
Tensors run_direction(const Call& call, const Kind& kind, Integer direction, bool is_reversed) {
  const Tensor x = relaid(call, call[sequence_input]), weight = call[hidden_weights][direction];
  if (x.rank() != 3 || x.size(0) == 0) fail("the input {} is not a batch of sequences", x.shape());
  const Tensors bias = chunk(call.has(biases) ? call[biases][direction]
                                              : zeros({2 * weight.size(0)}, x.dtype(), x.device()),
                             2);
  Pass pass{call, direction, kind.activations, weight, bias[1]};
  if (const Config* given = call.node.attributes.find("activations")) {
    const std::size_t count = pass.activations.size();
    if (given->items().size() < (direction + 1) * count) fail("it has too few activations");
    for (std::size_t i = 0; i < count; ++i)
      pass.activations[i] = given->items()[direction * count + i].as<std::string>();
  }
  Tensors state;
  for (std::size_t input = first_state; input < first_state + kind.state_parts; ++input) {
    state.push_back(call.has(input) ? relaid(call, call[input])[direction]
                                    : zeros({x.size(1), weight.size(1)}, x.dtype(), x.device()));
  }

  const auto step = [&](const Tensors& before, const std::pair<Tensor, Tensor>& entry) {
    const auto& [input, is_running] = entry;
    Tensors next = kind.step(pass, input, before);
    if (!is_running.defined()) return std::pair(next, next[0]);
    const Tensor output = where(is_running, next[0], 0);
    for (std::size_t i = 0; i < next.size(); ++i) next[i] = where(is_running, next[i], before[i]);
    return std::pair(next, output);
  };
  const Tensor is_running =
      call.has(lengths) ? positions_along(x, 0) < unsqueeze(call[lengths].to(DType::int64), 1)
                        : Tensor();
  Tensor outputs;
  std::tie(state, outputs) =
      scan(step, state, std::pair(linear(x, call[input_weights][direction], bias[0]), is_running),
           {is_reversed});
  for (Tensor& part : state) {
    if (call.has(lengths)) part = where(unsqueeze(call[lengths] > 0, 1), part, 0);
  }
  state.insert(state.begin(), outputs);
  return state;
}

Values recur(const Call& call, const Kind& kind) {
  if (call.flag("input_forget")) fail("input_forget is not supported");
  const std::string direction = call.choice("direction", {"forward", "reverse", "bidirectional"});
  std::vector<Tensors> passes{run_direction(call, kind, 0, direction == "reverse")};
  if (direction == "bidirectional") passes.push_back(run_direction(call, kind, 1, true));
  Values results;
  for (std::size_t part = 0; part <= kind.state_parts; ++part) {
    Tensors both;
    for (const Tensors& pass : passes) both.push_back(pass[part]);
    results.emplace_back(part > 0              ? relaid(call, stack(both))
                         : call.flag("layout") ? move_axis(stack(both, 1), 2, 0)
                                               : stack(both, 1));
  }
  return results;
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"RNN", "activations clip direction hidden_size layout",
       [](const Call& call) {
         return recur(call, {plain_step, 1, {"Tanh"}});
       }},
      {"GRU", "activations clip direction hidden_size layout linear_before_reset",
       [](const Call& call) {
         return recur(call, {gated_step, 1, {"Sigmoid", "Tanh"}});
       }},
      {"LSTM", "activations clip direction hidden_size input_forget layout", [](const Call& call) {
         return recur(call, {memory_step, 2, {"Sigmoid", "Tanh", "Tanh"}});
       }}};
}

}  // namespace glia::onnx
