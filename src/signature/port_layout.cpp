#include "signature/port_layout.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "core/layout.hpp"
#include "signature/grid.hpp"

#include <algorithm>
#include <numeric>

namespace glia {
namespace {

/// For each axis of `from`, which one it is in `to`, or -1 if it has size 1.
Shape same_axes(const Shape& from, const Shape& to) {
  Shape axes;
  std::int64_t next = 0;
  for (const std::int64_t size : from) {
    while (size != 1 && to[next] == 1) ++next;
    axes.push_back(size == 1 ? -1 : next++);
  }
  return axes;
}

}  // namespace

Tensor resized(const Tensor& samples, const Shape& from, Shape to) {
  if (from == to) return samples;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != Signature::dynamic) continue;
    *std::ranges::find(to, Signature::dynamic) = samples.size(axis + 1);
  }
  return reshape(samples, with_batch_axis(to, samples.size(0)));
}

Tensor shaped_as(const Tensor& samples, const Shape& shape, const Field& field,
                 std::string_view what) {
  if (field.has_any_shape) return samples;
  if (field.rows.empty() && samples.numel() == 1) return reshape(samples, {});
  if (samples.rank() > 0 && !field.rows.empty()) {
    const Shape found = sample_shape(samples);
    if (found == shape) return samples;
    if (const auto sample = conform(found, shape)) {
      return reshape(samples, with_batch_axis(*sample, samples.size(0)));
    }
  }
  fail<InputError>("the model takes '{}' in samples of shape {} along the first axis, but got {}",
                   what, shape, samples.shape());
}

PortLayout::PortLayout(const Port& described, std::span<const Field> all,
                       std::vector<std::size_t> positions, bool is_built_in)
    : port(described), fields(std::move(positions)), all_(all), is_built_in_(is_built_in) {
  for (const std::size_t position : fields) transforms_.emplace_back(all[position]);
  const std::int64_t rank = std::ssize(port.shape);
  const auto is_size = [](std::int64_t size) { return size > 0 || size == Signature::dynamic; };
  require(!fields.empty() && port.axis >= 0 && port.axis < std::max<std::int64_t>(rank, 1) &&
          port.tensors > 0 && std::ranges::all_of(port.shape, is_size) &&
          (port.grid.empty() || (port.grid.size() == fields.size() && rank > 1)));
  const Shape whole = fixed_part(port.shape);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const Shape& shape = field(i).shape;
    require((fields.size() == 1 && !has_features()) || (rank > 0 && port.shape[port.axis] > 0));
    if (port.grid.empty()) {
      channels_.push_back(rank == 0 ? 1
                                    : fixed_part(shape).numel() * whole[port.axis] / whole.numel());
      require(without_unit_axes(shape) == without_unit_axes(block_shape(i)) ||
              (rank == 1 && is_fixed(shape) && is_fixed(port.shape)));
      continue;
    }
    const Axes& places = port.grid[i];
    require(places.size() + 1 == rank);
    for (std::int64_t j = 0; j < places.size(); ++j) {
      require(places[j] == -1 || (places[j] >= 0 && places[j] < shape.size() &&
                                  std::ranges::count(places, places[j]) == 1 &&
                                  shape[places[j]] == port.shape[j < port.axis ? j : j + 1]));
    }
    channels_.push_back(1);
    for (const std::int64_t axis : other_axes(shape, places))
      channels_.back() *= std::max<std::int64_t>(shape[axis], 0);
    require(channels_.back() > 0);
  }
  require(rank == 0 || std::reduce(channels_.begin(), channels_.end()) == whole[port.axis]);
}

void PortLayout::require(bool holds) const {
  if (!holds) fail<InputError>("the port '{}' does not fit its fields", port.name);
}

Shape PortLayout::block_shape(std::size_t i) const {
  Shape block = port.shape;
  if (fields.size() > 1) block[port.axis] = channels_[i];
  return block;
}

bool PortLayout::has_features() const {
  return !is_built_in_ && std::ranges::any_of(transforms_, &Transform::has_features);
}

Shape PortLayout::feature_shape() const {
  Shape shape = port.shape;
  // Categories go into an embedding as their positions.
  if (!has_features() || !is_floating(port.dtype.value_or(DType::float32))) return shape;
  for (std::size_t i = 0; i < fields.size(); ++i)
    shape[port.axis] += channels_[i] * (transforms_[i].width() - 1);
  return shape;
}

bool PortLayout::is_in_line() const {
  if (!port.grid.empty()) return false;
  return fields.size() == 1 || port.shape.range(0, port.axis).numel() == 1;
}

Axes PortLayout::channel_axes(std::size_t i) const {
  const Shape& shape = field(i).shape;
  if (!port.grid.empty()) return other_axes(shape, port.grid[i]);
  const bool is_flat = port.shape.size() == 1;
  const Shape axes = is_flat ? Shape() : same_axes(shape, block_shape(i));
  Axes found;
  for (std::int64_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && (is_flat || axes[axis] == port.axis)) found.push_back(axis);
  }
  return found;
}

TensorType PortLayout::example(std::int64_t rows, DType weights) const {
  Shape shape = port.network_shape;
  // The field that has the whole grid, with its axes in the grid's order.
  const auto is_whole = [](const Axes& places) { return std::ranges::count(places, -1) == 0; };
  const std::size_t i = std::ranges::find_if(port.grid, is_whole) - port.grid.begin();
  const Field& frame = field(i % fields.size());
  for (const std::int64_t axis :
       i < port.grid.size() ? port.grid[i] : Axes(identity_order(frame.shape.size()))) {
    if (frame.shape[axis] == Signature::dynamic)
      *std::ranges::find(shape, Signature::dynamic) = typical_size(frame, axis);
  }
  return {field().rows.empty() ? shape : with_batch_axis(shape, rows),
          port.dtype.value_or(weights)};
}

Tensor PortLayout::join(const std::vector<Tensor>& values) const {
  const bool is_mixed =
      std::ranges::count(values, values[0].dtype(), &Tensor::dtype) < values.size();
  std::vector<Tensor> blocks;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Field& own = field(i);
    Tensor block = shaped_as(values[i], own.shape, own, own.name);
    if (port.grid.empty()) block = resized(block, own.shape, block_shape(i));
    blocks.push_back(is_mixed ? block.to(DType::float64) : block);
  }
  if (port.grid.empty()) return blocks.size() == 1 ? blocks[0] : concat(blocks, port.axis + 1);
  // Only an axis that a field lacks may be repeated, and no dynamic one that happens to be short.
  for (std::size_t j = 0; j < port.grid[0].size(); ++j) {
    std::optional<std::pair<std::size_t, std::int64_t>> first;
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      if (port.grid[i][j] < 0) continue;
      const std::int64_t size = blocks[i].size(port.grid[i][j] + 1);
      if (!first) first = {i, size};
      if (size == first->second) continue;
      fail<InputError>("'{}' of shape {} and '{}' of shape {} are not on one grid", field(i).name,
                       blocks[i].shape(), field(first->first).name, blocks[first->first].shape());
    }
  }
  return join_on_grid(blocks);
}

Tensor PortLayout::join_on_grid(const std::vector<Tensor>& values) const {
  std::vector<Tensor> blocks;
  Shape shape = Shape::filled(port.shape.size() + 1, 1);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Tensor& block = blocks.emplace_back(on_grid(values[i], port.grid[i]));
    for (std::size_t axis = 2; axis < shape.size(); ++axis) {
      if (block.size(axis) != 1) shape[axis] = block.size(axis);
    }
  }
  for (Tensor& block : blocks) {
    std::copy_n(block.shape().begin(), 2, shape.begin());
    block = move_axis(broadcast_to(block, shape), 1, port.axis + 1);
  }
  return concat(blocks, port.axis + 1);
}

std::vector<Tensor> PortLayout::separate(const Tensor& joined) const {
  std::vector<Tensor> values =
      fields.size() == 1 ? std::vector{joined} : split(joined, channels_, port.axis + 1);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = port.grid.empty() ? resized(values[i], block_shape(i), field(i).shape)
                                  : off_grid(move_axis(values[i], port.axis + 1, 1), field(i).shape,
                                             port.grid[i]);
  }
  return values;
}

Tensor PortLayout::map_fields(
    const Tensor& joined, const std::function<bool(std::size_t)>& applies,
    const std::function<Tensor(std::size_t, const Tensor&)>& change) const {
  if (fields.size() == 1) return applies(0) ? change(0, joined) : joined;
  // The others stay in one piece with their neighbours, since a table may have thousands.
  std::vector<Tensor> blocks;
  const std::int64_t axis = port.axis + 1;
  std::int64_t done = 0, first = 0;
  for (std::size_t i = 0; i < fields.size(); first += channels_[i++]) {
    if (!applies(i)) continue;
    const Tensor changed = change(i, slice(joined, axis, first, first + channels_[i]));
    if (done < first) blocks.push_back(slice(joined, axis, done, first).to(changed.dtype()));
    blocks.push_back(changed);
    done = first + channels_[i];
  }
  if (blocks.empty()) return joined;
  if (done < first) blocks.push_back(slice(joined, axis, done, first).to(blocks[0].dtype()));
  return concat(blocks, axis);
}

Tensor PortLayout::joined_statistic(
    const std::function<std::vector<double>(const Field&)>& values_of, double unfitted) const {
  std::vector<double> line;
  std::vector<Tensor> blocks;
  Shape common = Shape::filled(port.shape.size(), 1);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const Shape own = statistics_shape(field(i));
    std::vector<double> values = values_of(field(i));
    if (values.empty()) values.assign(own.numel(), unfitted);
    if (!port.grid.empty()) {
      Shape shape = own;
      for (const std::int64_t axis : other_axes(own, port.grid[i]))
        shape[axis] = field(i).shape[axis];
      blocks.push_back(unsqueeze(broadcast_to(tensor(values, own), shape), 0));
      continue;
    }
    if (port.shape.size() == 1) {
      const Shape whole = fixed_part(field(i).shape);
      if (own != whole) values = broadcast_to(tensor(values, own), whole).to_vector<double>();
      line.insert(line.end(), values.begin(), values.end());
      continue;
    }
    Shape shape = Shape::filled(port.shape.size(), 1);
    const Shape axes = same_axes(field(i).shape, block_shape(i));
    for (std::size_t axis = 0; axis < own.size(); ++axis) {
      if (own[axis] > 1) common[axes[axis]] = shape[axes[axis]] = own[axis];
    }
    blocks.push_back(tensor(values, shape));
  }
  if (blocks.empty()) return tensor(line);
  if (!port.grid.empty()) return join_on_grid(blocks)[0];
  if (blocks.size() == 1) return blocks[0];
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    common[port.axis] = channels_[i];
    blocks[i] = broadcast_to(blocks[i], common);
  }
  return concat(blocks, port.axis);
}

Tensor PortLayout::gather(std::span<const Tensor> outputs) const {
  if (outputs.size() == 1) return outputs[0];
  std::vector<Tensor> rows;
  for (const Tensor& output : outputs)
    rows.push_back(flatten(unsqueeze(output, -1), 1).to(outputs[0].dtype()));
  return concat(rows, 1);
}

Tensor PortLayout::in_port_shape(const Tensor& gathered) const {
  return resized(gathered, port.network_shape, port.shape);
}

Tensor PortLayout::in_network_shape(const Tensor& joined) const {
  return resized(joined, port.shape, port.network_shape);
}

}  // namespace glia
