#pragma once

#include "train/role.hpp"

// What must hold before the first step. All ranks make each call, and all throw.
namespace glia {

inline bool has_interval(const CheckpointOptions& options) {
  return options.every_epochs > 0 || options.every_steps > 0 || options.every_minutes > 0;
}

void check_options(const Role& role, const Dataset& data, const TrainOptions& options);
void check_optimizer(const Role& role, const optim::Optimizer& optimizer,
                     const TrainOptions& options);
[[noreturn]] void fail_on_idle_optimizer();
/// Ranks that share out one data set must have the same samples in the same places. Other data or
/// another split show in nearly every sample, so a few are compared.
void require_same_samples(const Role& role, const Dataset& data, std::string_view part,
                          const TrainOptions& options);

/// Better now than after the first hours of work.
void require_folder_of(const std::string& path);

}  // namespace glia
