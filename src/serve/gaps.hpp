#pragma once

#include <glia/ops.hpp>

#include <vector>

namespace glia::serve {

/// For each sample, whether it lacks one of the inputs. Undefined if none has a NaN. If gaps
/// `are_masked`, only an input of several values counts, and only if all of them are missing.
inline Tensor lacking_samples(const std::vector<Tensor>& inputs, bool are_masked) {
  Tensor lacking;
  for (const Tensor& x : inputs) {
    if (!is_floating(x.dtype()) || !isnan(sum(x)).item<bool>()) continue;
    const Tensor gaps = isnan(flatten(unsqueeze(x, -1), 1));
    if (are_masked && gaps.size(1) < 2) continue;
    const Tensor own = are_masked ? logical_not(max(logical_not(gaps), 1)) : max(gaps, 1);
    lacking = lacking.defined() ? logical_or(lacking, own) : own;
  }
  return lacking;
}

}  // namespace glia::serve
