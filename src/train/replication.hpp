#pragma once

#include <glia/dist/communicator.hpp>
#include <glia/nn/module.hpp>

namespace glia::dist {

/// The ranks of this thread's `DataParallel`, or else this process alone.
Communicator current_replicas();

/// Each rank has a GPU of its own, so their indices may differ.
inline TensorType on_any_rank(TensorType type) {
  type.device.index = 0;
  return type;
}

/// The names and shapes of a signature's fields, port by port. Null without a signature.
Config describe_fields(const Signature* signature);
/// A line for each cell, the config and the fields: all that ranks with one model must agree on.
std::string describe_model(const nn::Module& model);

/// If any rank has a fault, all throw that of the first.
void share_fault(const Communicator& ranks, const std::string& own);

/// The sums over all ranks, of which some may have no entries.
TensorMap sum_by_name(const Communicator& ranks, const TensorMap& own);

/// Gives every rank the root's values.
void broadcast_cells(const Communicator& ranks, const std::vector<Cell>& cells);
void broadcast_signature(const Communicator& ranks, detail::SignatureSlot* slot);
std::vector<Cell> buffers_of(const nn::Module& model);
/// The same for a whole model, after all of the world's `replicas` have been found to have theirs.
void replicate(const Communicator& world, const Communicator& replicas, const nn::Module& model);

}  // namespace glia::dist
