#include "signature/port_codec.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "core/layout.hpp"
#include "ir/value.hpp"
#include "ops/dtypes.hpp"
#include "signature/grid.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace glia {
namespace {

/// Samples that have the shape `from`, in the shape `to`. Dynamic sizes carry over in their order.
Tensor resized(const Tensor& samples, const Shape& from, Shape to) {
  if (from == to) return samples;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != Signature::dynamic) continue;
    *std::ranges::find(to, Signature::dynamic) = samples.size(axis + 1);
  }
  return reshape(samples, with_batch_axis(to, samples.size(0)));
}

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

/// The usual case of streamed data, where each pass and each division is taken from training.
Tensor normalize_floats(const Tensor& joined, std::int64_t axis, const Tensor& shifts,
                        const Tensor& divisors) {
  const std::size_t channels = shifts.numel();
  const std::size_t run = joined.shape().range(axis + 2, joined.rank()).numel();
  const auto all_shifts = shifts.read<double>(), all_factors = (1 / divisors).read<double>();
  const double *shift = all_shifts.data(), *factor = all_factors.data();
  Tensor result = ir::uninitialized(joined.type());
  const View<const float> from = joined.read<float>();
  const View<float> to = result.overwrite<float>();
  for (std::size_t first = 0; first < from.size(); first += channels * run) {
    const float* in = from.data() + first;
    float* out = to.data() + first;
    if (run == 1) {
#pragma omp simd
      for (std::size_t c = 0; c < channels; ++c) out[c] = (in[c] - shift[c]) * factor[c];
      continue;
    }
    for (std::size_t c = 0; c < channels; ++c) {
#pragma omp simd
      for (std::size_t i = c * run; i < (c + 1) * run; ++i) out[i] = (in[i] - shift[c]) * factor[c];
    }
  }
  return result;
}

/// A row for each field, true at its unseen indices. The last column stands for all greater ones.
Tensor unseen_table(std::span<const Field> all, const std::vector<std::size_t>& fields) {
  std::int64_t width = 0;
  for (const std::size_t i : fields) {
    if (!all[i].unseen.empty()) width = std::max(width, all[i].unseen.back() + 2);
  }
  if (width == 0) return {};
  std::vector<bool> table(fields.size() * width);
  for (std::size_t row = 0; row < fields.size(); ++row) {
    for (const std::int64_t index : all[fields[row]].unseen) table[row * width + index] = true;
  }
  return tensor(table, {std::ssize(fields), width});
}

/// One of a field's statistics, with each number adjusted.
auto each_of(std::vector<double> Field::*statistic, double (*adjust)(double)) {
  return [=](const Field& field) {
    std::vector<double> values = field.*statistic;
    std::ranges::transform(values, values.begin(), adjust);
    return values;
  };
}

/// A bound as encoded targets have it, or none if that depends on the sample. `inwards` is 1 for a
/// lower bound, and -1 for an upper one.
std::vector<double> encoded_bound(const Field& field, std::optional<double> bound, int inwards) {
  const Transform transform(field);
  if (!bound || !field.increment_of.empty() || !transform.takes(*bound)) return {};
  std::vector<double> values(statistics_shape(field).numel(),
                             transform.apply(scalar(*bound, DType::float64)).item<double>());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!field.shift.empty())
      values[i] = (values[i] - field.shift[i]) / (field.scale[i] == 0 ? 1 : field.scale[i]);
    values[i] += inwards * 1e-6 * (1 + std::abs(values[i]));
  }
  return values;
}

}  // namespace

std::int64_t features_per_value(const Field& field, std::optional<DType> dtype) {
  return is_floating(dtype.value_or(DType::float32)) ? Transform(field).width() : 1;
}

Tensor positive_spread(const Tensor& output) {
  // The least that `gaussian_nll_loss` tells apart.
  constexpr double least = 1e-3;
  return softplus(output) + least;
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

PortCodec::PortCodec(const Port& described, std::span<const Field> all,
                     std::vector<std::size_t> positions, bool is_built_in)
    : port(described), fields(std::move(positions)), all_(all), is_built_in_(is_built_in) {
  for (const std::size_t position : fields) transforms_.emplace_back(all[position]);
  count_channels();
  set_limits();
  set_transform();
}

void PortCodec::count_channels() {
  const auto require = [&](bool holds) {
    if (!holds) fail<InputError>("the port '{}' does not fit its fields", port.name);
  };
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
  Shape values = port.network_shape;
  if (has_class_axis()) require(port.class_axis > 0 && port.class_axis <= values.size());
  if (has_class_axis() && field().index_count > 0) values.erase(port.class_axis - 1);
  require(std::ranges::count(values, Signature::dynamic) ==
              std::ranges::count(port.shape, Signature::dynamic) &&
          fixed_part(values).numel() == fixed_part(feature_shape()).numel());
}

void PortCodec::set_limits() {
  // A training sample stays inside if it is rounded to float32, or was.
  constexpr double slack = 0x1p-23;
  const auto limit = [&](const std::vector<double> Field::*statistic, double outwards) {
    const auto widened = [&](const Field& own) {
      std::vector<double> values = own.*statistic;
      // A later time comes back to a phase that training had.
      const bool is_cycle = Transform(own).type == Transform::Type::cycle;
      for (double& x : values) x += outwards * (is_cycle ? HUGE_VAL : std::abs(x) * slack);
      return values;
    };
    return joined_statistic(widened, NAN);
  };
  auto& [least, most, unseen] = limits;
  least = limit(&Field::min, -1);
  most = limit(&Field::max, 1);
  unseen = unseen_table(all_, fields);
  if (std::ranges::any_of(fields, [&](auto i) { return !unseen_positions(all_[i]).empty(); }))
    gaps_ = where(least > most, NAN, zeros_like(least));
}

void PortCodec::set_transform() {
  const auto any_field = [&](bool (*holds)(const Field&)) {
    return std::ranges::any_of(fields, [&](std::size_t i) { return holds(all_[i]); });
  };
  const auto one_for_zero = each_of(&Field::scale, [](double x) { return x == 0 ? 1 : x; });
  if (any_field([](auto& own) { return !own.error_scale.empty(); })) {
    const Tensor unit = joined_statistic(&Field::error_scale, 0);
    loss_factor_ = where(unit == 0, 1, joined_statistic(one_for_zero, 1) / unit);
  }
  if (!is_built_in_ && any_field([](auto& own) { return own.lower || own.upper; })) {
    floor_ = joined_statistic([](auto& own) { return encoded_bound(own, own.lower, 1); }, NAN);
    ceiling_ = joined_statistic([](auto& own) { return encoded_bound(own, own.upper, -1); }, NAN);
  }
  if (!any_field(transforms)) return;
  const auto shift_of = [](const Field& own) {
    return own.statistic == Statistic::spread ? std::vector<double>() : own.shift;
  };
  shift_ = joined_statistic(shift_of, 0);
  scale_ = joined_statistic(&Field::scale, 1);
  input_divisor_ =
      joined_statistic(each_of(&Field::scale, [](double x) { return x == 0 ? HUGE_VAL : x; }), 1);
  target_divisor_ = joined_statistic(one_for_zero, 1);
}

Shape PortCodec::block_shape(std::size_t i) const {
  Shape block = port.shape;
  if (fields.size() > 1) block[port.axis] = channels_[i];
  return block;
}

Shape PortCodec::feature_shape() const {
  Shape shape = port.shape;
  if (!has_features()) return shape;
  for (std::size_t i = 0; i < fields.size(); ++i)
    shape[port.axis] += channels_[i] * (features_per_value(field(i), port.dtype) - 1);
  return shape;
}

bool PortCodec::is_transformed() const {
  return !is_built_in_ && std::ranges::any_of(transforms_, &Transform::is_monotonic);
}

bool PortCodec::has_features() const {
  return !is_built_in_ && std::ranges::any_of(transforms_, &Transform::has_features);
}

Tensor PortCodec::joined_statistic(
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

bool PortCodec::is_in_line() const {
  if (!port.grid.empty()) return false;
  return fields.size() == 1 || port.shape.range(0, port.axis).numel() == 1;
}

Axes PortCodec::channel_axes(std::size_t i) const {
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

bool PortCodec::has_class_axis() const {
  return port.meaning == Meaning::logits || port.meaning == Meaning::probabilities;
}

Names PortCodec::classes() const {
  if (!has_classes() || !field().classes.empty()) return field().classes;
  const std::int64_t count = has_class_axis() ? port.network_shape[port.class_axis - 1] : 2;
  const bool has_column_per_class =
      has_class_axis() && field().index_count == 0 && count == fields.size();
  return has_column_per_class ? port.fields : counted_classes(count);
}

TensorType PortCodec::example(std::int64_t rows, DType weights) const {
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

Tensor PortCodec::join(const std::vector<Tensor>& values) const {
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

Tensor PortCodec::join_on_grid(const std::vector<Tensor>& values) const {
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

std::vector<Tensor> PortCodec::separate(const Tensor& joined) const {
  std::vector<Tensor> values =
      fields.size() == 1 ? std::vector{joined} : split(joined, channels_, port.axis + 1);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = port.grid.empty() ? resized(values[i], block_shape(i), field(i).shape)
                                  : off_grid(move_axis(values[i], port.axis + 1, 1), field(i).shape,
                                             port.grid[i]);
  }
  return values;
}

Tensor PortCodec::map_fields(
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

Tensor PortCodec::transformed(const Tensor& joined) const {
  if (!is_transformed()) return joined;
  return map_fields(
      joined, [&](std::size_t i) { return transforms_[i].is_monotonic(); },
      [&](std::size_t i, const Tensor& block) { return transforms_[i].apply(block); });
}

void PortCodec::require_valid(const Tensor& joined, bool may_be_missing,
                              std::int64_t first_sample) const {
  const auto is_real = [&](std::size_t position) { return all_[position].kind == Kind::real; };
  const bool is_finite = std::ranges::all_of(fields, is_real) &&
                         (!is_floating(joined.dtype()) || isfinite(sum(joined)).item<bool>());
  if (is_finite && std::ranges::none_of(transforms_, &Transform::has_domain)) return;
  const std::vector<Tensor> values = separate(joined);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (is_finite && !transforms_[i].has_domain()) continue;
    glia::require_valid(field(i), values[i], may_be_missing && field(i).kind != Kind::index,
                        first_sample);
  }
}

Tensor PortCodec::is_outside(const Tensor& joined, const Limits& given) const {
  const auto& [least, most, unseen] = given;
  const Tensor x = joined.to(DType::float64);
  const Device device = x.device();
  Tensor outside = logical_or(x<least.to(device), x> most.to(device));
  if (!unseen.defined()) return outside;
  const std::int64_t last = unseen.size(1) - 1;
  std::vector<Tensor> values = separate(x);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Tensor index = where(logical_and(values[i] >= 0, values[i] < last), values[i], last);
    values[i] = index_select(unseen[i].to(device), 0, index.to(DType::int64));
  }
  return logical_or(outside, join(values));
}

/// In float64, so that a large offset costs no precision.
Tensor PortCodec::normalized(const Tensor& joined, const Tensor& divisor, DType dtype) const {
  if (!divisor.defined()) return ir::narrowed(port.name, joined, dtype);
  const Device device = joined.device();
  const bool is_plain =
      !ir::Value::of(joined).is_traced() && !has_history(joined) && device == Device::cpu();
  if (is_plain && joined.dtype() == DType::float32 && dtype == DType::float32 &&
      !port.shape.empty() && shift_.numel() == port.shape[port.axis] &&
      shift_.numel() == shift_.size(port.axis)) {
    return normalize_floats(joined, port.axis, shift_, divisor);
  }
  return ((joined.to(DType::float64) - shift_.to(device)) / divisor.to(device)).to(dtype);
}

Tensor PortCodec::encode_input(const Tensor& joined, DType weights, bool fills_gaps) const {
  const DType dtype = port.dtype.value_or(weights);
  fills_gaps &= is_floating(dtype) && is_floating(joined.dtype());
  const auto has_own = [&](std::size_t i) { return transforms_[i].has_features(); };
  // A time needs float64 until its phase is known.
  Tensor values =
      normalized(transformed(joined), input_divisor_, has_features() ? DType::float64 : dtype);
  if (!has_features())
    return in_network_shape(fills_gaps ? where(isnan(joined), 0, values) : values);
  const std::int64_t axis = port.axis + 1;
  if (fills_gaps) {
    const Tensor gaps =
        map_fields(isnan(joined), has_own, [](auto, auto& x) { return zeros_like(x); });
    values = where(gaps, 0, values);
  }
  values = map_fields(values, has_own, [&](std::size_t i, const Tensor& block) {
    if (!is_floating(dtype)) return transforms_[i].positions(block).to(DType::float64);
    const Tensor features = transforms_[i].features(block, axis);
    if (!fills_gaps) return features;
    const Tensor gaps = concat(std::vector(transforms_[i].width(), isnan(block)), axis);
    return where(gaps, 0, features);
  });
  return resized(values.to(dtype), feature_shape(), port.network_shape);
}

std::pair<Tensor, Tensor> PortCodec::encode_target(const Tensor& joined, DType weights,
                                                   bool masks) const {
  Shape shape = port.network_shape;
  masks &= is_floating(joined.dtype());
  if (has_class_axis() && field().index_count > 0) {
    shape.erase(port.class_axis - 1);
    const Tensor labels = masks ? where(isnan(joined), ignored_label(field()), joined) : joined;
    return {resized(labels.to(DType::int64), port.shape, shape), {}};
  }
  const Tensor targets =
      resized(normalized(joined, target_divisor_, port.dtype.value_or(weights)), port.shape, shape);
  if (!masks) return {targets, {}};
  return {targets, isfinite(has_class_axis() ? sum(targets, port.class_axis) : targets)};
}

Tensor PortCodec::gather(std::span<const Tensor> outputs) const {
  if (outputs.size() == 1) return outputs[0];
  std::vector<Tensor> rows;
  for (const Tensor& output : outputs)
    rows.push_back(flatten(unsqueeze(output, -1), 1).to(outputs[0].dtype()));
  return concat(rows, 1);
}

Tensor PortCodec::in_port_shape(const Tensor& gathered) const {
  return resized(gathered, port.network_shape, port.shape);
}

Tensor PortCodec::in_network_shape(const Tensor& joined) const {
  return resized(joined, port.shape, port.network_shape);
}

Tensor PortCodec::for_loss(const Tensor& values) const {
  if (!loss_factor_.defined()) return values;
  return values * loss_factor_.to(values.dtype()).to(values.device());
}

Tensor PortCodec::with_spreads(const Tensor& gathered) const {
  return map_fields(
      in_port_shape(gathered),
      [&](std::size_t i) { return !is_built_in_ && field(i).statistic == Statistic::spread; },
      [](std::size_t /*i*/, const Tensor& block) { return positive_spread(block); });
}

Tensor PortCodec::censored(const Tensor& prediction, const Tensor& targets) const {
  if (!floor_.defined()) return prediction;
  const auto like = [&](const Tensor& bound) {
    return bound.to(targets.dtype()).to(targets.device());
  };
  const Tensor is_beyond = logical_or(logical_and(targets <= like(floor_), prediction < targets),
                                      logical_and(targets >= like(ceiling_), prediction > targets));
  return where(is_beyond, targets, prediction);
}

Tensor PortCodec::denormalized(const Tensor& gathered) const {
  Tensor joined = with_spreads(gathered);
  if (!shift_.defined()) return joined;
  return joined.to(DType::float64) * scale_.to(joined.device()) + shift_.to(joined.device());
}

Tensor PortCodec::denormalized_targets(const Tensor& targets) const {
  Tensor joined = in_port_shape(targets).to(DType::float64);
  if (!shift_.defined()) return joined;
  return joined * target_divisor_.to(joined.device()) + shift_.to(joined.device());
}

Tensor PortCodec::with_gaps(const Tensor& joined) const {
  return gaps_.defined() ? joined + gaps_.to(joined.dtype()).to(joined.device()) : joined;
}

Tensor PortCodec::probabilities(const Tensor& scores) const {
  if (port.meaning == Meaning::logits) return softmax(scores, port.class_axis);
  return port.meaning == Meaning::binary_logits ? sigmoid(scores) : scores;
}

}  // namespace glia
