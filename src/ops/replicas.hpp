#pragma once

#include <glia/cell.hpp>
#include <glia/ops/elementwise.hpp>

#include "ir/value.hpp"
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

/// Whether the history of `x` shows it to be the same on all replicas.
bool is_made_of_parameters(const Tensor& x);
/// The same, and that no axis of it can have the size of a share.
bool is_weight(const Tensor& x);

// These three give their first argument, with its `Share` if there are replicas.

/// A reduction of `x` that has kept its axes.
Tensor marked_as_reduced(const Tensor& result, const Tensor& x, const Shape& axes);
/// The plain sum of `x`, or with a `count` its plain mean.
Tensor marked_as_summary(const Tensor& result, const Tensor& x, const Shape& axes,
                         const glia::Operand* count = nullptr);
/// The sum of `losses`, one for each sample or entry, which no other sample may have a part in.
Tensor marked_as_loss(const Tensor& total, const Tensor& losses);

/// One float64 that is not negative, and tells the ranks' values apart.
Tensor digest_of(const Tensors& values, Device device);
/// The complaint if the ranks differ in a `Share`'s reductions.
extern const char* const reduces_own_share;

/// The sum of float64 numbers over the ranks. All differentiate it, though some may give constants.
Tensor total_of(const Ranks& ranks, Tensor own);
/// Adds up a loss' sum and its count, if it has one, in one transfer. A sum without a count is
/// taken once if it is a penalty on the parameters, which all ranks have.
Tensors sum_losses(const Ranks& ranks, const Tensors& parts);

/// The gradients, with the sum over the replicas in place of each that is shared. One that no rank
/// has used stays marked as unused.
Tensors sum_over_replicas(const std::vector<bool>& is_shared, Tensors gradients);
/// The mean over the replicas, if there are any. The gradient of a parameter that is frozen or
/// undefined stays as it is.
Tensors average_over_replicas(const std::vector<Parameter>& parameters, Tensors gradients);

/// How many rows the ranks before this one have, as an int64 of rank 0.
Tensor rows_before(const Ranks& ranks, std::int64_t own_rows);

}  // namespace glia::ir
