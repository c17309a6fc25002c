#pragma once

#include <glia/nn/functions.hpp>
#include <glia/nn/linear.hpp>
#include <glia/nn/module.hpp>

#pragma GCC visibility push(default)

// Sequences are [batch, length, width], as in PyTorch with `batch_first`.
namespace glia::nn {

/// As in PyTorch's modules, a bool mask is true where attention is forbidden, and any other is
/// added to the scores.
struct AttentionMasks {
  /// [batch, keys]
  Tensor key_padding_mask = {};
  /// Broadcasts to [batch, heads, queries, keys]. With 3 axes it is [batch * heads, queries, keys].
  Tensor attn_mask = {};
  bool is_causal = false;
};

/// The keys and values that one attention layer has seen. Its shapes never change, so one compiled
/// step serves every position.
struct KeyValueCache {
  /// [batch, heads, capacity, width / heads]
  Buffer keys;
  Buffer values;
  /// The number of positions in use: an int64 of rank 0. Assign 0 to start again.
  Buffer length;
};

struct MultiheadAttentionOptions {
  double dropout = 0;
  bool bias = true;
  /// Makes every call causal.
  bool is_causal = false;
};

/// Called with (x) it is self-attention; with (query, memory) or (query, key, value) it is
/// cross-attention, and the lengths may differ.
class MultiheadAttention : public Layer<MultiheadAttention> {
 public:
  MultiheadAttention(std::int64_t embed_dim, std::int64_t num_heads,
                     const MultiheadAttentionOptions& options = {});

  /// The same calls with masks. An undefined `key` or `value` stands for the argument before it.
  Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value,
                const AttentionMasks& masks = {}) const;

  KeyValueCache make_cache(std::int64_t batch, std::int64_t capacity) const;
  /// Causal self-attention for the positions that follow those in the cache, which it adds there.
  Tensor extend(const Tensor& x, const KeyValueCache& cache) const;

  /// The projections of query, key and value, stacked: [3 * embed_dim, embed_dim].
  Parameter in_proj_weight;
  Parameter in_proj_bias;
  Linear out_proj;

 protected:
  std::vector<Tensor> forward_many(const std::vector<Tensor>& inputs) const override;
  void members(Members& members) override;
  void declare(Traits& traits) const override;

 private:
  Tensor attend_to(const std::vector<Tensor>& inputs, const AttentionMasks& masks) const;
  std::vector<Tensor> project(const Tensor& x, std::int64_t first, std::int64_t count) const;
  Tensor mix(const std::vector<Tensor>& heads, const Tensor& mask, bool is_causal) const;

  std::int64_t num_heads_;
  MultiheadAttentionOptions options_;
};

/// [length, width]: sines in the even columns and cosines in the odd ones.
Tensor sinusoidal_positions(std::int64_t length, std::int64_t width, DType dtype = DType::float32,
                            double base = 10000);

/// Adds `sinusoidal_positions` to a sequence of any length.
struct SinusoidalPositions : Layer<SinusoidalPositions, Lambda> {
  explicit SinusoidalPositions(double base = 10000);

 protected:
  void declare(Traits& traits) const override;
};

/// Adds a learned vector to each position.
class LearnedPositions : public Layer<LearnedPositions> {
 public:
  LearnedPositions(std::int64_t max_length, std::int64_t embed_dim);

  /// [max_length, embed_dim]
  Parameter weight;

 protected:
  Tensor forward(const Tensor& x) const override;
  void members(Members& members) override;
  void declare(Traits& traits) const override;
};

}  // namespace glia::nn

#pragma GCC visibility pop
