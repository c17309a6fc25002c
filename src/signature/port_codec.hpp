#pragma once

#include "signature/port_layout.hpp"

#include <tuple>

namespace glia {

/// The way between some fields and one tensor of the network. The fields are joined first and
/// transformed together, so a table of many columns costs no more than one array.
class PortCodec : public PortLayout {
 public:
  /// Also throws unless the network's shape fits.
  PortCodec(const Port& described, std::span<const Field> all, std::vector<std::size_t> positions,
            bool is_built_in);

  bool has_classes() const { return port.meaning != Meaning::values; }
  bool has_class_axis() const;
  /// The classes of a classifier's output.
  Names classes() const;

  /// As `require_valid`, for joined samples.
  void require_valid(const Tensor& joined, bool may_be_missing,
                     std::int64_t first_sample = 0) const;

  /// Whether a logarithm or a power comes before the normalisation.
  bool is_transformed() const;
  /// Joined samples after those logarithms and powers.
  Tensor transformed(const Tensor& joined) const;

  /// From joined inputs to what the network takes.
  Tensor encode_input(const Tensor& joined, DType weights, bool fills_gaps) const;
  /// From `Codec::learned` targets to what the loss takes. With `masks`, also which of them are not
  /// missing, unless the targets themselves can say that.
  std::pair<Tensor, Tensor> encode_target(const Tensor& joined, DType weights, bool masks) const;
  /// Whether `for_loss` or `censored` changes anything.
  bool shapes_loss() const { return loss_factor_.defined() || floor_.defined(); }
  /// A joined prediction or such encoded targets, in the units of `Field::error_scale`.
  Tensor for_loss(const Tensor& values) const;
  /// A gathered output in the port's shape, with each spread made positive.
  Tensor with_spreads(const Tensor& gathered) const;
  /// A joined prediction, which takes the value of its target where both have reached a bound.
  Tensor censored(const Tensor& prediction, const Tensor& targets) const;
  /// From a gathered output to joined values as they were before the normalisation.
  Tensor denormalized(const Tensor& gathered) const;
  /// The same for encoded targets, which keep where they depart from a constant.
  Tensor denormalized_targets(const Tensor& targets) const;
  /// Joined values with NaN where training had none.
  Tensor with_gaps(const Tensor& joined) const;
  /// From the scores of classes to probabilities.
  Tensor probabilities(const Tensor& scores) const;

  /// The ranges of training, a little wider, which broadcast over joined samples; and a row of
  /// `unseen` flags for each field, unless none has any.
  using Limits = std::tuple<Tensor, Tensor, Tensor>;
  /// Which elements of joined samples lie where training had no values. NaN does not. A plan takes
  /// the limits as arguments, since they change as training goes on.
  Tensor is_outside(const Tensor& joined, const Limits& given) const;

  Limits limits;

 private:
  void set_limits();
  void set_transform();
  Tensor normalized(const Tensor& joined, const Tensor& divisor, DType dtype) const;

  /// Undefined if the transform changes nothing.
  Tensor shift_, scale_;
  /// The scale, but infinite or 1 for a constant, as an input or a target.
  Tensor input_divisor_, target_divisor_;
  /// Undefined unless a field has an error scale, or positions without any training value.
  Tensor loss_factor_, gaps_;
  /// The bounds as encoded targets have them, a little further in. Undefined without any.
  Tensor floor_, ceiling_;
};

/// A standard deviation from what a network gives for it.
Tensor positive_spread(const Tensor& output);

}  // namespace glia
