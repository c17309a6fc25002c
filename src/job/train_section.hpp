#pragma once

#include <glia/context.hpp>
#include <glia/optim/optimizers.hpp>

#include <optional>

// The keys of [train] that a run and a `Trainer` share.
namespace glia::job {

std::optional<DType> read_dtype(const Config& train);
Precision read_precision(const Config& train, DType weights);
/// `usual` is the optimizer if the section names none.
optim::Optimizer read_optimizer(const Config& train, const std::vector<Parameter>& parameters,
                                const Config& usual = "adam");

}  // namespace glia::job
