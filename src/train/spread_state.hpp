#pragma once

#include "train/role.hpp"

// State that is spread over ranks, in the form that one process would give it. So a run can go on
// with other ranks. All ranks make each call, and the root gives or gets the whole.
namespace glia {

/// Where two ranks have one name, the earlier wins.
Archive gather_archives(const dist::Communicator& ranks, const Archive& own);
Archive broadcast_archive(const dist::Communicator& ranks, const Archive& roots, int root = 0);

/// The names that any stage has, in order.
Config of_all_stages(const Role& role, const std::vector<std::string>& own);
/// The paths of those that are not trained.
Config frozen_parameters(const Role& role);

/// Every rank needs the whole, and takes what is its own.
void load_own_weights(const nn::Module& model, const nn::State& whole);

}  // namespace glia
