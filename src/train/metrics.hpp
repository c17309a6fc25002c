#pragma once

#include "train/criterion.hpp"

#include <map>

namespace glia {

/// The metrics of validation batches. The user's function need not give a mean of samples, as with
/// a root or a maximum, so the first replica calls it on each whole batch.
class MetricTotals {
 public:
  /// Keeps references.
  MetricTotals(const Criterion& criterion, const dist::Communicator& replicas)
      : criterion_(criterion), replicas_(replicas) {}

  /// Adds `Criterion::measure` of some of this rank's samples in the present batch.
  void add(const TensorMap& measured, std::int64_t samples);
  /// All replicas call it, with samples or without.
  void end_batch(std::int64_t all_samples);
  /// Each mean times the number of samples, in float64. All ranks call it, and get it.
  TensorMap totals(const dist::Communicator& world) const;

 private:
  /// A tensor for each entry of `Criterion::measure`.
  using Part = std::vector<Tensor>;

  std::vector<Part> gather_parts();
  void compare(const Part& part, double samples);
  void add_means(const TensorMap& means, double weight);

  const Criterion& criterion_;
  const dist::Communicator& replicas_;
  std::vector<Part> parts_;
  TensorMap sums_;
  std::map<std::string, double> weights_;
  double samples_ = 0;
};

}  // namespace glia
