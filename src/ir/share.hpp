#pragma once

#include "ir/value.hpp"

// Under data parallelism a tensor holds only this rank's share of the samples, so a reduction over
// them is not that of one process. Each result says where its samples lie, and which such
// reductions it was computed from. A tensor that says nothing has samples along its first axis.
// That is only a presumption, so a reduction is never refused unless the ranks' values differ.
namespace glia::ir {

struct Share {
  static constexpr std::int64_t no_samples = -1, lost = -2;
  enum class Kind : std::uint8_t { other, sum, mean, loss };

  /// That of the samples, or one of the two above.
  std::int64_t axis = 0;
  /// The reductions over samples that the value was computed from, back to the collectives.
  Tensors reductions = {};
  /// Whether a value of the kind `sum` or `mean` is among those it was computed from.
  bool follows_summary = false;

  // The rest passes only to aliases.

  /// Whether the value is itself a reduction over samples.
  bool is_reduction = false;
  /// A `sum` or a `mean` is over the samples, or else over the first axis.
  Kind kind = Kind::other;
  /// The number of values in each entry of a `mean`.
  Tensor count = {};

  bool has_summary() const { return follows_summary || kind == Kind::sum || kind == Kind::mean; }
};

/// While it lives, no reduction counts as one over samples. A backward pass starts from numbers
/// that have none, and so could take any axis of a constant for theirs.
class WithinGradient {
 public:
  WithinGradient() { ++depth_; }
  ~WithinGradient() { --depth_; }
  WithinGradient(const WithinGradient&) = delete;
  WithinGradient& operator=(const WithinGradient&) = delete;

  static bool is_active() { return depth_ > 0; }

 private:
  static inline thread_local int depth_ = 0;
};

const Share& share_of(const Tensor& x);
/// The share of something that is computed from all of `x`.
Share share_after(const Tensor& x);
/// Adds the reductions behind `x`, and `x` if it is one.
void inherit(Share& share, const Tensor& x);
/// An alias of `x`.
Tensor with_share(const Tensor& x, Share share);

/// That of an output of a primitive. For a view or an alias, the only input is its base.
std::shared_ptr<const Share> share_of_result(Op op, const Attributes& attributes,
                                             std::span<const Tensor> inputs, const Value& output);
/// That of a compiled function's result, for the caller, who has none of the trace's values.
std::shared_ptr<const Share> share_outside(const Tensor& result, const Tensors& arguments);
/// Whether a reduction of `x` over these axes is one over some samples.
bool reduces_samples(const Tensor& x, const Shape& axes);

/// Whether it repeats its elements along some axis.
bool is_repeated(const Tensor& x);

}  // namespace glia::ir
