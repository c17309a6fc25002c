#pragma once

#include "signature/law.hpp"

namespace glia {

/// A signature's bounds and laws, which act on a float64 tensor for each output.
class Constraints {
 public:
  using Tensors = std::vector<Tensor>;

  /// Keeps a reference. Throws if they contradict each other, as far as that shows without data.
  explicit Constraints(const Signature& signature);

  /// Whether they read or change an output.
  bool involve(std::size_t output) const;

  /// Whether the bounds or one exact law may stand in the way of another.
  bool may_conflict() const;

  Tensors bounded(Tensors values) const;
  /// Moves the values into their bounds, and then onto the exact laws. Returns for each of those
  /// laws a bool for each residual, which is true where nothing within the bounds obeys it.
  std::vector<std::pair<const Law*, Tensor>> enforce(Tensors& values, const TensorMap& given) const;
  /// How far the values are from obeying a law, squared and in the units of the loss.
  Tensor squared_distance(const Law& law, const Tensors& values, const TensorMap& given) const;

  std::vector<Law> laws;

 private:
  /// Whether an output may take any value, and so any correction.
  bool is_free(std::size_t output) const;
  bool has_free_output(const Law& law) const;
  void require_compatible(const Law& a, const Law& b) const;

  Tensor bounded(std::size_t output, const Tensor& values) const;
  /// The size of a typical error at each position.
  Tensor scale_of(std::size_t output, Device device) const;
  Tensor inner_product(const Law& law, const Law::Slopes& a, const Law::Slopes& b) const;
  Tensor rescale(const Law& law, Tensors& values, const TensorMap& given) const;
  Tensor project(const Law& law, std::vector<Law::Slopes>& earlier, Tensors& values,
                 const TensorMap& given) const;
  void order_quantiles(Tensors& values) const;

  const Signature& signature_;
  bool skips_gaps_;
};

}  // namespace glia
