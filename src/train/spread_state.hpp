#pragma once

#include "train/role.hpp"

// State that is spread over ranks, in the form that one process would give it. So a run can go on
// with other ranks. All ranks make each call, and the root gives or gets the whole.
namespace glia {

/// Where two ranks have one name, the earlier wins.
Archive gather_archives(const dist::Communicator& ranks, const Archive& own);
Archive broadcast_archive(const dist::Communicator& ranks, const Archive& roots, int root = 0);

/// The paths of those that are not trained.
Config frozen_parameters(const Role& role);

TensorMap gather_optimizer_state(const Role& role, const optim::Optimizer& optimizer);
/// Every rank needs the whole for these two, and takes what is its own.
void load_own_state(const Role& role, const optim::Optimizer& optimizer, const TensorMap& whole);
void load_own_weights(const nn::Module& model, const nn::State& whole);

}  // namespace glia
