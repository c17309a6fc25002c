#pragma once

#include "signature/transform.hpp"

#include <functional>

namespace glia {

/// Where some fields lie in one tensor of the network.
class PortLayout {
 public:
  /// Keeps references. `positions` are those of the port's fields among `all`. Throws unless the
  /// port's `shape` fits them. The flag is `Signature::is_built_in`.
  PortLayout(const Port& described, std::span<const Field> all, std::vector<std::size_t> positions,
             bool is_built_in);

  const Field& field(std::size_t i = 0) const { return all_[fields[i]]; }
  /// Whether a flattened sample has the fields one after another.
  bool is_in_line() const;
  /// The axes of a field that are the port's channels.
  Axes channel_axes(std::size_t i) const;
  /// Whether the network's tensor is more than the normalised fields side by side.
  bool has_features() const;
  /// The port's shape, with the channels of those features.
  Shape feature_shape() const;
  /// The network's tensor, with typical sizes for dynamic axes.
  TensorType example(std::int64_t rows, DType weights) const;

  /// From a tensor for each of the port's fields, and back.
  Tensor join(const std::vector<Tensor>& values) const;
  std::vector<Tensor> separate(const Tensor& joined) const;
  /// The network's outputs that make up the port, as one tensor.
  Tensor gather(std::span<const Tensor> outputs) const;
  /// From samples in the network's shape to joined ones, and back.
  Tensor in_port_shape(const Tensor& gathered) const;
  Tensor in_network_shape(const Tensor& joined) const;

  const Port& port;
  const std::vector<std::size_t> fields;

 protected:
  void require(bool holds) const;
  /// Replaces the channels of each field that `applies` to. Both get its position in the port.
  Tensor map_fields(const Tensor& joined, const std::function<bool(std::size_t)>& applies,
                    const std::function<Tensor(std::size_t, const Tensor&)>& change) const;
  /// `values_of` gives a field's statistics, or none for those that are `unfitted`. The result
  /// broadcasts over joined samples.
  Tensor joined_statistic(const std::function<std::vector<double>(const Field&)>& values_of,
                          double unfitted) const;

  std::span<const Field> all_;
  bool is_built_in_;
  /// One for each field.
  std::vector<Transform> transforms_;

 private:
  Shape block_shape(std::size_t i) const;
  Tensor join_on_grid(const std::vector<Tensor>& values) const;

  /// How many entries of the port's axis each field takes.
  Shape channels_;
};

/// Samples that have the shape `from`, in the shape `to`. Dynamic sizes carry over in their order.
Tensor resized(const Tensor& samples, const Shape& from, Shape to);
/// Samples in the shape that the field wants, as `conform` has it. `what` names them in an error.
Tensor shaped_as(const Tensor& samples, const Shape& shape, const Field& field,
                 std::string_view what);

}  // namespace glia
