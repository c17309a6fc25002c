#pragma once

#include <glia/cell.hpp>

#include "ops/collectives.hpp"

#include <utility>

// Data parallelism. Ranks hold the same parameters and each a share of the batch. Together they
// minimise the mean of their losses, so a loss that is the same on all of them counts once.
namespace glia::ir {

/// The ranks with which this thread shares its batch. Null if there are no others.
const Ranks& replicas();
/// Returns the ones before.
Ranks set_replicas(Ranks ranks);

class ReplicaScope {
 public:
  explicit ReplicaScope(Ranks ranks) : outer_(set_replicas(std::move(ranks))) {}
  ~ReplicaScope() { set_replicas(std::move(outer_)); }
  ReplicaScope(const ReplicaScope&) = delete;
  ReplicaScope& operator=(const ReplicaScope&) = delete;

 private:
  Ranks outer_;
};

/// Adds up the parts of a loss, each of rank 0, in one transfer. Some ranks' may be constants.
Tensors sum_losses(const Ranks& ranks, const Tensors& parts);

/// Each tensor's sum over the ranks. Small ones travel together. The last go first, since a
/// backward pass has them ready first.
Tensors sum_in_buckets(const Ranks& ranks, Tensors tensors);
/// The mean over the replicas, if there are any. The gradient of a parameter that is frozen or
/// undefined stays as it is.
Tensors average_over_replicas(const std::vector<Parameter>& parameters, Tensors gradients);

/// How many rows the ranks before this one have, as an int64 of rank 0.
Tensor rows_before(const Ranks& ranks, std::int64_t own_rows);

}  // namespace glia::ir
