#pragma once

#include "signature/fields.hpp"

#include <tuple>

namespace glia {

/// The way between some fields and one tensor of the network. The fields are joined first and
/// transformed together, so a table of many columns costs no more than one array.
class PortCodec {
 public:
  /// Keeps references. `positions` are those of the port's fields among `all`. Throws unless the
  /// port fits them.
  PortCodec(const Port& described, std::span<const Field> all, std::vector<std::size_t> positions);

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

  /// From joined inputs to what the network takes.
  Tensor encode_input(const Tensor& joined, DType weights, bool fills_gaps) const;
  /// From joined targets to what the loss takes. With `masks`, also which of them are not missing,
  /// unless the targets themselves can say that.
  std::pair<Tensor, Tensor> encode_target(const Tensor& joined, DType weights, bool masks) const;
  /// A prediction or encoded targets, in the units of `Field::error_scale`.
  Tensor for_loss(const Tensor& values) const;
  /// The network's outputs that make up the port, as one tensor.
  Tensor gather(std::span<const Tensor> outputs) const;
  /// From that to joined fields in their own units, with NaN where training had no value. The
  /// scores of classes stay as they are.
  Tensor decode(const Tensor& gathered) const;
  /// From those scores to probabilities.
  Tensor probabilities(const Tensor& scores) const;
  /// The errors of a prediction against encoded targets, joined and in the fields' own units.
  Tensor errors(const Tensor& gathered, const Tensor& targets) const;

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
  Shape block_shape(std::size_t i) const;
  Tensor joined_statistic(std::vector<double> Field::*statistic, double unfitted,
                          double (*adjust)(double)) const;
  Tensor normalized(const Tensor& joined, const Tensor& divisor, DType dtype) const;

  std::span<const Field> all_;
  /// How many entries of the port's axis each field takes.
  Shape channels_;
  /// Undefined if the transform changes nothing.
  Tensor shift_, scale_;
  /// The scale, but infinite or 1 for a constant, as an input or a target.
  Tensor input_divisor_, target_divisor_;
  /// Undefined unless a field has an error scale, or positions without any training value.
  Tensor loss_factor_, gaps_;
};

/// Samples in the shape that the field wants, as `conform` has it. `what` names them in an error.
Tensor shaped_as(const Tensor& samples, const Shape& shape, const Field& field,
                 std::string_view what);

}  // namespace glia
