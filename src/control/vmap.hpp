#pragma once

#include "ir/body.hpp"

namespace glia::ir {

/// Tensors of which some have a further first axis, of samples.
struct Batched {
  /// One of them with that axis, along which it repeats if it had none.
  Tensor whole(std::size_t i) const { return Batch{{}, values, is_batched, size}[i]; }
  void add(const Tensor& value, bool has_samples) {
    values.push_back(value);
    is_batched.push_back(has_samples);
  }

  std::int64_t size;
  Tensors values = {};
  std::vector<bool> is_batched = {};
};

/// What `function` gives for each sample. Inputs and results may be undefined. Only the samples
/// that are `counted`, if that is defined, can fail a check.
Batched map_samples(const TensorFunction& function, const Batched& inputs,
                    const Tensor& counted = {});

/// A bool for each sample, to broadcast over `x`.
Tensor by_sample(const Tensor& mask, const Tensor& x);

}  // namespace glia::ir
