#pragma once

#include <glia/nn/attention.hpp>
#include <glia/nn/norms.hpp>
#include <glia/random.hpp>

#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace glia::nn {

struct TransformerOptions {
  std::int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  /// "relu", "gelu", "gelu_tanh" or "silu".
  std::string activation = "relu";
  double layer_norm_eps = 1e-5;
  bool norm_first = false;
  bool bias = true;
  /// Makes the self-attention causal in every call.
  bool is_causal = false;
};

/// Self-attention, cross-attention if it has any, and a feed-forward network, each with a residual
/// connection and a layer norm.
class TransformerLayer : public Layer<TransformerLayer> {
 public:
  /// The call with masks, for a layer without and with cross-attention.
  Tensor run(const Tensor& x, const AttentionMasks& masks) const;
  Tensor run(const Tensor& x, const Tensor& memory, const AttentionMasks& masks = {},
             const AttentionMasks& memory_masks = {}) const;

  KeyValueCache make_cache(std::int64_t batch, std::int64_t capacity) const;
  /// The causal call for the positions that follow those in the cache.
  Tensor extend(const Tensor& x, const KeyValueCache& cache, const Tensor& memory = {},
                const AttentionMasks& memory_masks = {}) const;

 protected:
  TransformerLayer(bool cross, std::int64_t d_model, std::int64_t nhead,
                   const TransformerOptions& options);

  std::vector<Tensor> forward_many(const std::vector<Tensor>& inputs) const override;
  void members(Members& members) override;
  void declare(Traits& traits) const override;

 private:
  using Sublayer = std::function<Tensor(const Tensor&)>;

  Tensor apply(const Tensor& x, const Sublayer& self_attention, const Tensor& memory,
               const AttentionMasks& memory_masks) const;

  /// Self-attention, and then cross-attention if there is any.
  std::vector<MultiheadAttention> attentions_;
  Module linear1_, linear2_, activation_, dropout_;
  std::vector<Module> norms_;
  bool norm_first_;
};

/// Called with (x).
struct TransformerEncoderLayer : Layer<TransformerEncoderLayer, TransformerLayer> {
  TransformerEncoderLayer(std::int64_t d_model, std::int64_t nhead,
                          const TransformerOptions& options = {})
      : Layer(false, d_model, nhead, options) {}
};

/// Called with (x, memory). As in PyTorch, it is causal only when told so.
struct TransformerDecoderLayer : Layer<TransformerDecoderLayer, TransformerLayer> {
  TransformerDecoderLayer(std::int64_t d_model, std::int64_t nhead,
                          const TransformerOptions& options = {})
      : Layer(true, d_model, nhead, options) {}
};

/// The block of a decoder-only model: a causal encoder layer with the norms first, GELU, and a
/// feed-forward network four times as wide.
struct DecoderBlock : Layer<DecoderBlock, TransformerEncoderLayer> {
  DecoderBlock(std::int64_t d_model, std::int64_t nhead, double dropout = 0);
};

/// The defaults are the sizes of the smallest published model.
struct GPT2Options {
  std::int64_t vocab_size = 50257;
  std::int64_t n_positions = 1024;
  std::int64_t n_embd = 768;
  std::int64_t n_layer = 12;
  std::int64_t n_head = 12;
  double dropout = 0;
  std::string activation = "gelu_tanh";
  bool bias = true;
  /// Whether the output layer shares the token embedding's weight.
  bool tie_word_embeddings = true;
};

struct SamplingOptions {
  /// 0 always takes the likeliest token.
  double temperature = 1;
  /// Draws among this many of the likeliest tokens; 0 is all.
  std::int64_t top_k = 0;
  Generator generator = default_generator();
};

/// A token for each row of logits [batch, vocabulary], as [batch, 1]. Eager only with `top_k`.
Tensor sample(const Tensor& logits, const SamplingOptions& options = {});

/// Tokens [batch, length] to logits [batch, length, vocab_size].
class GPT2 : public Layer<GPT2> {
 public:
  explicit GPT2(const GPT2Options& options);

  /// One cache per block, with room for `n_positions`.
  std::vector<KeyValueCache> make_caches(std::int64_t batch) const;
  /// The logits for the tokens that follow those in the caches, which it adds there.
  Tensor extend(const Tensor& tokens, const std::vector<KeyValueCache>& caches) const;
  /// The prompt [batch, length] followed by `count` sampled tokens, drawn without dropout. Each
  /// sees at most the `n_positions` tokens before it.
  Tensor generate(const Tensor& prompt, std::int64_t count,
                  const SamplingOptions& options = {}) const;

 protected:
  Tensor forward(const Tensor& tokens) const override;
  void members(Members& members) override;
  void declare(Traits& traits) const override;

 private:
  Embedding wte_;
  LearnedPositions wpe_;
  Dropout dropout_;
  std::vector<TransformerLayer> blocks_;
  LayerNorm ln_f_;
  Linear lm_head_;
};

}  // namespace glia::nn

#pragma GCC visibility pop
