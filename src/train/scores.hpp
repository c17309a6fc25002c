#pragma once

#include <glia/nn/module.hpp>

namespace glia {

/// A mean of means that differ in weight.
struct WeightedMean {
  void add(double mean, double its_weight) {
    sum += mean * its_weight;
    weight += its_weight;
  }
  double value() const { return weight == 0 ? sum : sum / weight; }

  double sum = 0;
  double weight = 0;
};

/// A loss over some batches, term by term. A plain loss is one term without a name.
struct Losses {
  /// Throws unless it has the same terms.
  void add(Losses more);
  double total() const;
  nn::Named<double> named_terms() const;
  /// Throws for a mean of nothing, which would pass for a perfect loss of 0.
  void require_weight(std::string_view part) const;

  nn::Named<WeightedMean> terms;
};

/// Totals over validation batches.
struct Scores {
  Losses loss;
  /// Each mean times its number of samples, in float64.
  TensorMap metrics;
  /// Why the loss is not finite, if it is not and that is known.
  std::string cause = {};
};

}  // namespace glia
