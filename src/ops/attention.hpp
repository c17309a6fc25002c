#pragma once

#include <cstddef>
#include <cstdint>

namespace glia::ir {

/// The attributes of `attention`, whose inputs are the query, key and value with one batch shape, a
/// mask to add to the scores if there is one, and a random stream if weights are dropped. Those of
/// `attention_backward` end with the result's gradient, and it gives those of the first three.
struct Attention {
  /// What the softmax gives a query that sees no key, and one with a score that is NaN. Only the
  /// CPU's forward kernel knows the last two, which stand for graphs that a plan has recognised.
  enum class Undefined : std::uint8_t { zero_or_nan, nan, zero };

  double scale;
  bool is_causal;
  bool has_mask;
  double dropout_p;
  Undefined undefined = Undefined::zero_or_nan;

  static constexpr std::size_t mask = 3;
  std::size_t stream() const { return mask + static_cast<std::size_t>(has_mask); }
  friend bool operator==(const Attention&, const Attention&) = default;
};

}  // namespace glia::ir
