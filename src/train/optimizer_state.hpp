#pragma once

#include "train/role.hpp"

// An optimizer's state in a checkpoint, in the form that one process would give it, however it is
// spread over stages and shards. All ranks make each call, and only the root's archive counts. A
// sharded state travels a tensor at a time, so that a checkpoint needs little memory.
namespace glia {

/// Adds the optimizer to the archive, and writes it.
void save_with_optimizer(const Role& role, const optim::Optimizer& optimizer, Archive archive,
                         const std::string& path);
/// `whole` is the stored state, of which each rank gets what is its own.
void load_own_state(const Role& role, const optim::Optimizer& optimizer, const TensorMap& whole);

}  // namespace glia
