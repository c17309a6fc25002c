#pragma once

#include <glia/autodiff.hpp>

#include "ir/primitive.hpp"

#include <functional>
#include <optional>

// Results and derivatives under data parallelism. A joint result is a formula of numbers that all
// replicas agree on, such as losses and penalties, and of plain means. Each mean then stands for
// that of all replicas' values. Any other result is refused.
namespace glia::ir {

/// One process' value of the number `y`, with its history. If this rank's count of `samples` is
/// given, a plain sum over that count is a mean too.
Tensor joint_value(const Tensor& y, std::optional<std::int64_t> samples = {});

/// `y`. Reading it fails with the complaint unless the replicas agree on it.
Tensor requiring_alike(const Tensor& y, const char* complaint);

/// One process' gradients, from the function that gives this rank's for some results.
Tensors pull_back_jointly(const Tensors& ys, const Targets& xs, const Tensors& cotangents,
                          const std::function<Tensors(const Tensors& ys)>& pull_back);

}  // namespace glia::ir
