#pragma once

#include <glia/trainer.hpp>

#include "ir/primitive.hpp"

#include <map>

// An objective's terms, over ranks and over batches. Batches weigh by their samples. But a loss
// within a term has a count of its own, as with a mask, and its batches must weigh by that.
namespace glia {

/// The terms of one batch, as one process would have them.
class ObjectiveTerms {
 public:
  /// `samples` are this rank's.
  ObjectiveTerms(const Objective& objective, const Batch& batch, std::int64_t samples);

  /// The count of each loss that the objective has taken, in float64.
  Tensor counts() const;
  /// Makes batches that weigh by their samples act as one. For each loss, `factors` has the samples
  /// of all batches over its count in all batches.
  void reweigh(const ir::Tensors& factors);
  /// For `LossesByCount`: for each term, a row with each loss' part of it, and one with the counts.
  TensorMap parts() const;

  TensorMap terms;
  /// Those of all ranks.
  Tensor all_samples;

 private:
  /// What each loss adds to the term. Undefined unless it is there, and times no other loss.
  ir::Tensors parts_of(const Tensor& term) const;

  ir::Tensors means_, counts_;
};

/// Gathers the `parts` of batches, whose terms are summed by their samples meanwhile.
class LossesByCount {
 public:
  void add(const TensorMap& parts, std::int64_t samples);
  /// What that sum lacks.
  double correction(const std::string& term) const;

 private:
  /// Rows of each loss' parts times its counts, of the counts, and of the parts times the samples.
  /// Undefined if the batches differ in their number of losses.
  std::map<std::string, Tensor> totals_;
  std::int64_t samples_ = 0;
};

}  // namespace glia
