#pragma once

#include <glia/context.hpp>
#include <glia/nn/module.hpp>
#include <glia/optim/optimizers.hpp>

#include <optional>

// The keys of [train] that a run and a `Trainer` share.
namespace glia::job {

std::optional<DType> read_dtype(const Config& train);
Precision read_precision(const Config& train, DType weights);
/// The optimizer's groups. Unless the model is only a stage, each pattern must match a parameter.
std::vector<optim::Group<Config>> read_groups(const Config& train, const nn::Module& model,
                                              bool is_stage = false);
/// `usual` is the optimizer if the section names none.
optim::Optimizer read_optimizer(const Config& train, const std::vector<Parameter>& parameters,
                                const Config& usual = "adam",
                                const std::vector<optim::Group<Config>>& groups = {});

}  // namespace glia::job
