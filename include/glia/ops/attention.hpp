#pragma once

#include <glia/tensor.hpp>

#include <optional>

#pragma GCC visibility push(default)

namespace glia {

struct AttentionOptions {
  /// Broadcasts to [..., queries, keys]. As bool it is true where a query may see a key; otherwise
  /// it is added to the scores.
  Tensor mask = {};
  /// Query `i` sees keys 0 to `i` only.
  bool is_causal = false;
  /// The probability of dropping a weight.
  double dropout_p = 0;
  /// By default one over the square root of the key width.
  std::optional<double> scale = {};
};

/// `softmax(scale * query @ transpose(key)) @ value` for [..., queries, width], [..., keys, width]
/// and [..., keys, value width]. A query that sees no key gives zeros. The scores are never stored
/// whole, except for second derivatives and for the gradient of a mask.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace glia

#pragma GCC visibility pop
