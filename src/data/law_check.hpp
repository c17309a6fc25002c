#pragma once

#include <glia/dist/communicator.hpp>

#include "signature/codec.hpp"

namespace glia {

/// Holds training data against a signature's laws. A model that must obey a law that its targets do
/// not, as after a slip in a sign or in the units, would be wrong everywhere.
class LawCheck {
 public:
  /// Keeps a reference.
  explicit LawCheck(const Codec& codec);

  /// Throws for a sample whose inputs leave no way to obey the exact laws.
  void add(const std::vector<Tensor>& joined_inputs, const std::vector<Tensor>& joined_targets,
           std::int64_t first_sample);
  void merge(const dist::Communicator& ranks);
  /// Throws if the targets are far from obeying a law.
  void require_obeyed() const;

 private:
  const Codec& codec_;
  /// For each law, sums over the samples: of 1, and of the squares of the residual and of all that
  /// it adds up. Then for each term those of its square, and of its product with the residual.
  std::vector<Tensor> sums_;
};

}  // namespace glia
