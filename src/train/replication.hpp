#pragma once

#include <glia/dist/communicator.hpp>
#include <glia/nn/module.hpp>

namespace glia::dist {

/// The ranks of this thread's `DataParallel`, or else this process alone.
Communicator current_replicas();

/// A line for each cell, and the config: all that ranks with one model must agree on.
/// Each rank has a GPU of its own, so their indices may differ.
inline TensorType on_any_rank(TensorType type) {
  type.device.index = 0;
  return type;
}

std::string describe_model(const nn::Module& model);

/// Gives every rank the root's values.
void broadcast_cells(const Communicator& ranks, const std::vector<Cell>& cells);
std::vector<Cell> buffers_of(const nn::Module& model);
/// The same for a whole model, after all of the world's `replicas` have been found to have theirs.
void replicate(const Communicator& world, const Communicator& replicas, const nn::Module& model);

}  // namespace glia::dist
