#pragma once

#include "train/replication.hpp"

#include <glia/dist/pipeline.hpp>

namespace glia {

/// What this rank trains, and with whom.
struct Role {
  explicit Role(const nn::Module& whole)
      : model(whole), world(dist::current_replicas()), replicas(world) {}
  explicit Role(const dist::Pipeline& split)
      : model(split.stage()),
        world(split.grid().world()),
        replicas(split.grid().data()),
        stages(split.grid().pipeline()),
        pipeline(&split) {}

  const nn::Module& model;
  dist::Communicator world, replicas, stages;
  const dist::Pipeline* pipeline = nullptr;
};

}  // namespace glia
