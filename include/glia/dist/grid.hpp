#pragma once

#include <glia/dist/communicator.hpp>

#include <iosfwd>

#pragma GCC visibility push(default)

namespace glia::dist {

/// Ranks arranged as pipelines of equal length, which each take a share of every batch. All ranks
/// must make it together.
class Grid {
 public:
  /// Pipelines of consecutive ranks. One stage is plain data parallelism.
  explicit Grid(const Communicator& world, int stages = 1);
  /// A pipeline of each node's ranks, or of those that give the same colour.
  static Grid by_node(const Communicator& world);
  static Grid by_colour(const Communicator& world, int colour);

  const Communicator& world() const { return world_; }
  const Communicator& node() const { return node_; }
  /// This rank's pipeline, in which its rank is its stage.
  const Communicator& pipeline() const { return pipeline_; }
  /// The ranks that have this one's stage.
  const Communicator& data() const { return data_; }

  /// A line for each pipeline, with its ranks and nodes.
  friend std::ostream& operator<<(std::ostream& out, const Grid& grid);

 private:
  Grid(Communicator world, Communicator pipeline);

  Communicator world_, pipeline_, node_, data_;
  /// For each rank, the first rank of its pipeline and of its node.
  Shape pipelines_, nodes_;
};

/// As `parse_device`, but a plain "cuda" deals the GPUs of a node to its ranks in turn. All ranks
/// must call it together. Throws `InputError` if the device is not available.
Device choose_device(std::string_view name, const Communicator& ranks = {});

}  // namespace glia::dist

#pragma GCC visibility pop
