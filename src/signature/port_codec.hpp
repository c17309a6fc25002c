#pragma once

#include "signature/transform.hpp"

#include <functional>
#include <tuple>

namespace glia {

/// The way between some fields and one tensor of the network. The fields are joined first and
/// transformed together, so a table of many columns costs no more than one array.
class PortCodec {
 public:
  /// Keeps references. `positions` are those of the port's fields among `all`. Throws unless the
  /// port fits them. The flag is `Signature::is_built_in`.
  PortCodec(const Port& described, std::span<const Field> all, std::vector<std::size_t> positions,
            bool is_built_in);

  const Field& field(std::size_t i = 0) const { return all_[fields[i]]; }
  /// Whether a flattened sample has the fields one after another.
  bool is_in_line() const;
  /// The axes of a field that are the port's channels.
  Axes channel_axes(std::size_t i) const;
  bool has_classes() const { return port.meaning != Meaning::values; }
  bool has_class_axis() const;
  /// The classes of a classifier's output.
  Names classes() const;
  /// The network's tensor, with typical sizes for dynamic axes.
  TensorType example(std::int64_t rows, DType weights) const;

  /// From a tensor for each of the port's fields, and back.
  Tensor join(const std::vector<Tensor>& values) const;
  std::vector<Tensor> separate(const Tensor& joined) const;
  /// From samples in the network's shape to joined ones, and back.
  Tensor in_port_shape(const Tensor& gathered) const;
  Tensor in_network_shape(const Tensor& joined) const;
  /// As `require_valid`, for joined samples.
  void require_valid(const Tensor& joined, bool may_be_missing,
                     std::int64_t first_sample = 0) const;

  /// Whether a logarithm or a power comes before the normalisation.
  bool is_transformed() const;
  /// Whether the network's tensor is more than the normalised fields side by side.
  bool has_features() const;
  /// Joined samples after those logarithms and powers.
  Tensor transformed(const Tensor& joined) const;
  /// Replaces the channels of each field that `applies` to. Both get its position in the port.
  Tensor map_fields(const Tensor& joined, const std::function<bool(std::size_t)>& applies,
                    const std::function<Tensor(std::size_t, const Tensor&)>& change) const;

  /// From joined inputs to what the network takes.
  Tensor encode_input(const Tensor& joined, DType weights, bool fills_gaps) const;
  /// From `Codec::learned` targets to what the loss takes. With `masks`, also which of them are not
  /// missing, unless the targets themselves can say that.
  std::pair<Tensor, Tensor> encode_target(const Tensor& joined, DType weights, bool masks) const;
  /// Whether `for_loss` or `censored` changes anything.
  bool shapes_loss() const { return loss_factor_.defined() || floor_.defined(); }
  /// A joined prediction or such encoded targets, in the units of `Field::error_scale`.
  Tensor for_loss(const Tensor& values) const;
  /// The network's outputs that make up the port, as one tensor.
  Tensor gather(std::span<const Tensor> outputs) const;
  /// The same in the port's shape, with each spread made positive.
  Tensor with_spreads(const Tensor& gathered) const;
  /// A joined prediction, which takes the value of its target where both have reached a bound.
  Tensor censored(const Tensor& prediction, const Tensor& targets) const;
  /// From that tensor to joined values as they were before the normalisation.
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

  const Port& port;
  const std::vector<std::size_t> fields;
  Limits limits;

 private:
  void count_channels();
  void set_limits();
  void set_transform();
  Shape block_shape(std::size_t i) const;
  /// The port's shape, with the channels of any features.
  Shape feature_shape() const;
  Tensor join_on_grid(const std::vector<Tensor>& values) const;
  /// `values_of` gives a field's statistics, or none for those that are `unfitted`.
  Tensor joined_statistic(const std::function<std::vector<double>(const Field&)>& values_of,
                          double unfitted) const;
  Tensor normalized(const Tensor& joined, const Tensor& divisor, DType dtype) const;

  std::span<const Field> all_;
  /// How many entries of the port's axis each field takes.
  Shape channels_;
  bool is_built_in_;
  /// One for each field.
  std::vector<Transform> transforms_;
  /// Undefined if the transform changes nothing.
  Tensor shift_, scale_;
  /// The scale, but infinite or 1 for a constant, as an input or a target.
  Tensor input_divisor_, target_divisor_;
  /// Undefined unless a field has an error scale, or positions without any training value.
  Tensor loss_factor_, gaps_;
  /// The bounds as encoded targets have them, a little further in. Undefined without any.
  Tensor floor_, ceiling_;
};

/// How many channels the network gets for each of a field's own, in a port of this dtype.
std::int64_t features_per_value(const Field& field, std::optional<DType> dtype);
/// A standard deviation from what a network gives for it.
Tensor positive_spread(const Tensor& output);

/// Samples in the shape that the field wants, as `conform` has it. `what` names them in an error.
Tensor shaped_as(const Tensor& samples, const Shape& shape, const Field& field,
                 std::string_view what);

}  // namespace glia
