#pragma once

#include <glia/autodiff.hpp>
#include <glia/random.hpp>

#include "train/replication.hpp"

namespace glia {

/// The values of some cells, to go back to.
class Snapshot {
 public:
  void add(const Cell& cell) { values_.emplace_back(cell, detach(cell)); }
  void restore() const {
    for (const auto& [cell, value] : values_) cell.assign(value);
  }

 private:
  std::vector<std::pair<Cell, Tensor>> values_;
};

/// Of what a forward pass may change.
inline Snapshot snapshot_of_passes(const nn::Module& model) {
  Snapshot snapshot;
  snapshot.add(default_generator().state());
  for (const Cell& buffer : dist::buffers_of(model)) snapshot.add(buffer);
  return snapshot;
}

}  // namespace glia
