#pragma once

#include <glia/data.hpp>
#include <glia/trainer.hpp>

#include <cstdint>
#include <vector>

#pragma GCC visibility push(default)

// Training a model that steps a state forward, whose signature has a `rollout`. "docs/rollouts.md"
// is the manual.
namespace glia {

/// Every run of times that has the model's history and then `steps` more. They are gathered when a
/// batch needs them, and streamed if `times` is. That has each of the model's fields by name, with
/// a sample for each time. If it holds several trajectories in turn, `lengths` gives their sizes.
Dataset windows(const nn::Module& model, const Dataset& times, std::int64_t steps,
                const std::vector<std::int64_t>& lengths = {});

/// Runs the model through the steps of such a batch, each from the prediction before it, and gives
/// the mean of its losses. In training, it adds `noise` deviations to the normalised first state.
Objective rollout_objective(const nn::Module& model, double noise = 0);

}  // namespace glia

#pragma GCC visibility pop
