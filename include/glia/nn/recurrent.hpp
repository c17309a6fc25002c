#pragma once

#include <glia/nn/module.hpp>

#pragma GCC visibility push(default)

namespace glia::nn {

struct RecurrentOptions {
  std::int64_t num_layers = 1;
  bool bias = true;
  /// Between layers, in training mode. A single layer refuses it.
  double dropout = 0;
  bool bidirectional = false;
};

/// Each is [num_layers * directions, batch, hidden], or undefined for zeros. A GRU has no `cell`.
struct RecurrentState {
  Tensor hidden = {};
  Tensor cell = {};
};

struct RecurrentOutput {
  /// [batch, time, directions * hidden]
  Tensor sequence;
  RecurrentState state;
};

/// Takes [batch, time, in], as PyTorch does with `batch_first`. Called with the sequence alone it
/// returns the output sequence; called with the state's tensors too, it also returns the new ones.
class Recurrent : public Layer<Recurrent> {
 public:
  RecurrentOutput run(const Tensor& x, const RecurrentState& state = {}) const;

 protected:
  Recurrent(bool has_cell, std::int64_t in, std::int64_t hidden, const RecurrentOptions& options);

  std::vector<Tensor> forward_many(const std::vector<Tensor>& inputs) const override;
  void members(Members& members) override;
  void declare(Traits& traits) const override;

 private:
  /// The weights of one direction of one layer.
  struct Weights {
    Parameter input, hidden, input_bias, hidden_bias;
  };

  RecurrentOutput run_layers(const Tensor& x, const RecurrentState& state) const;
  RecurrentOutput scan(const Weights& weights, const Tensor& x, RecurrentState state,
                       bool reverse) const;

  bool has_cell_;
  RecurrentOptions options_;
  std::vector<Weights> weights_;
};

struct LSTM : Layer<LSTM, Recurrent> {
  LSTM(std::int64_t in, std::int64_t hidden, const RecurrentOptions& options = {})
      : Layer(true, in, hidden, options) {}
};

struct GRU : Layer<GRU, Recurrent> {
  GRU(std::int64_t in, std::int64_t hidden, const RecurrentOptions& options = {})
      : Layer(false, in, hidden, options) {}
};

}  // namespace glia::nn

#pragma GCC visibility pop
