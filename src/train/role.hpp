#pragma once

#include "train/replication.hpp"

#include <glia/dist/pipeline.hpp>

namespace glia {

/// What this rank trains, and with whom.
struct Role {
  explicit Role(const nn::Module& whole, const dist::Communicator& ranks = dist::current_replicas())
      : model(whole), signature(whole.signature_slot()), world(ranks), replicas(ranks) {}
  explicit Role(const dist::Pipeline& split)
      : model(split.stage()),
        signature(split.signature_slot()),
        world(split.grid().world()),
        replicas(split.grid().data()),
        stages(split.grid().pipeline()),
        pipeline(&split) {}

  const nn::Module& model;
  /// That of the whole model, or null.
  detail::SignatureSlot* signature;
  dist::Communicator world, replicas, stages;
  const dist::Pipeline* pipeline = nullptr;
};

}  // namespace glia
