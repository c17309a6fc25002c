#include "signature/port_codec.hpp"

#include <glia/autodiff.hpp>
#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "ir/value.hpp"
#include "ops/dtypes.hpp"

#include <algorithm>
#include <cmath>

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

}  // namespace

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
                     std::vector<std::size_t> positions)
    : port(described), fields(std::move(positions)), all_(all) {
  const auto require = [&](bool holds) {
    if (!holds) fail<InputError>("the port '{}' does not fit its fields", port.name);
  };
  const std::int64_t rank = std::ssize(port.shape);
  const auto is_size = [](std::int64_t size) { return size > 0 || size == Signature::dynamic; };
  require(!fields.empty() && port.axis >= 0 && port.axis < std::max<std::int64_t>(rank, 1) &&
          port.tensors > 0 && std::ranges::all_of(port.shape, is_size));
  Shape values = port.network_shape;
  if (has_class_axis()) require(port.class_axis > 0 && port.class_axis <= values.size());
  if (has_class_axis() && field().index_count > 0) values.erase(port.class_axis - 1);
  require(std::ranges::count(values, Signature::dynamic) ==
              std::ranges::count(port.shape, Signature::dynamic) &&
          fixed_part(values).numel() == fixed_part(port.shape).numel());
  std::int64_t total = 0;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const Shape whole = fixed_part(port.shape);
    require(fields.size() == 1 || (rank > 0 && port.shape[port.axis] > 0));
    channels_.push_back(
        rank == 0 ? 1 : fixed_part(field(i).shape).numel() * whole[port.axis] / whole.numel());
    total += channels_.back();
    require(without_unit_axes(field(i).shape) == without_unit_axes(block_shape(i)) ||
            (rank == 1 && is_fixed(field(i).shape) && is_fixed(port.shape)));
  }
  require(rank == 0 || total == fixed_part(port.shape)[port.axis]);

  // A training sample stays inside if it is rounded to float32, or was.
  constexpr double slack = 0x1p-23;
  auto& [least, most, unseen] = limits;
  least = joined_statistic(&Field::min, NAN, [](double x) { return x - std::abs(x) * slack; });
  most = joined_statistic(&Field::max, NAN, [](double x) { return x + std::abs(x) * slack; });
  const auto any_field = [&](bool (*holds)(const Field&)) {
    return std::ranges::any_of(fields, [&](std::size_t i) { return holds(all_[i]); });
  };
  if (any_field([](auto& own) { return !unseen_positions(own).empty(); }))
    gaps_ = where(least > most, NAN, zeros_like(least));
  unseen = unseen_table(all_, fields);
  const auto one_for_zero = [](double x) { return x == 0 ? 1 : x; };
  if (any_field([](auto& own) { return !own.error_scale.empty(); })) {
    const Tensor unit = joined_statistic(&Field::error_scale, 0, [](double x) { return x; });
    loss_factor_ = where(unit == 0, 1, joined_statistic(&Field::scale, 1, one_for_zero) / unit);
  }
  if (!any_field(transforms)) return;
  shift_ = joined_statistic(&Field::shift, 0, [](double x) { return x; });
  scale_ = joined_statistic(&Field::scale, 1, [](double x) { return x; });
  input_divisor_ =
      joined_statistic(&Field::scale, 1, [](double x) { return x == 0 ? HUGE_VAL : x; });
  target_divisor_ = joined_statistic(&Field::scale, 1, one_for_zero);
}

Shape PortCodec::block_shape(std::size_t i) const {
  Shape block = port.shape;
  if (fields.size() > 1) block[port.axis] = channels_[i];
  return block;
}

Tensor PortCodec::joined_statistic(std::vector<double> Field::*statistic, double unfitted,
                                   double (*adjust)(double)) const {
  std::vector<double> line;
  std::vector<Tensor> blocks;
  Shape common = Shape::filled(port.shape.size(), 1);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const Shape own = statistics_shape(field(i));
    std::vector<double> values = field(i).*statistic;
    if (values.empty()) values.assign(own.numel(), unfitted);
    std::ranges::transform(values, values.begin(), adjust);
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
  if (blocks.size() == 1) return blocks[0];
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    common[port.axis] = channels_[i];
    blocks[i] = broadcast_to(blocks[i], common);
  }
  return concat(blocks, port.axis);
}

bool PortCodec::is_in_line() const {
  return fields.size() == 1 || port.shape.range(0, port.axis).numel() == 1;
}

Axes PortCodec::channel_axes(std::size_t i) const {
  const Shape& shape = field(i).shape;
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
  constexpr std::int64_t usual_size = 32;
  Shape shape = port.network_shape;
  for (std::size_t axis = 0; axis < field().shape.size(); ++axis) {
    if (field().shape[axis] != Signature::dynamic) continue;
    const std::int64_t typical = field().axes.empty() ? 0 : field().axes[axis].typical_size;
    *std::ranges::find(shape, Signature::dynamic) = typical > 0 ? typical : usual_size;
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
    const Tensor block =
        resized(shaped_as(values[i], own.shape, own, own.name), own.shape, block_shape(i));
    blocks.push_back(is_mixed ? block.to(DType::float64) : block);
  }
  return blocks.size() == 1 ? blocks[0] : concat(blocks, port.axis + 1);
}

std::vector<Tensor> PortCodec::separate(const Tensor& joined) const {
  std::vector<Tensor> values =
      fields.size() == 1 ? std::vector{joined} : split(joined, channels_, port.axis + 1);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = resized(values[i], block_shape(i), field(i).shape);
  }
  return values;
}

void PortCodec::require_valid(const Tensor& joined, bool may_be_missing,
                              std::int64_t first_sample) const {
  const auto is_real = [&](std::size_t position) { return all_[position].kind == Kind::real; };
  if (std::ranges::all_of(fields, is_real) &&
      (!is_floating(joined.dtype()) || isfinite(sum(joined)).item<bool>())) {
    return;
  }
  const std::vector<Tensor> values = separate(joined);
  for (std::size_t i = 0; i < values.size(); ++i) {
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
  Tensor values = normalized(joined, input_divisor_, port.dtype.value_or(weights));
  if (fills_gaps && is_floating(values.dtype())) values = where(isnan(values), 0, values);
  return in_network_shape(values);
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
  return in_network_shape(in_port_shape(values) *
                          loss_factor_.to(values.dtype()).to(values.device()));
}

Tensor PortCodec::decode(const Tensor& gathered) const {
  if (has_classes()) return gathered;
  Tensor joined = in_port_shape(gathered);
  const Device device = joined.device();
  if (shift_.defined()) joined = joined.to(DType::float64) * scale_.to(device) + shift_.to(device);
  return gaps_.defined() ? joined + gaps_.to(joined.dtype()).to(device) : joined;
}

Tensor PortCodec::probabilities(const Tensor& scores) const {
  if (port.meaning == Meaning::logits) return softmax(scores, port.class_axis);
  return port.meaning == Meaning::binary_logits ? sigmoid(scores) : scores;
}

Tensor PortCodec::errors(const Tensor& gathered, const Tensor& targets) const {
  const auto scaled = [&](const Tensor& values, const Tensor& scale) {
    Tensor joined = in_port_shape(values).to(DType::float64);
    return scale.defined() ? joined * scale.to(joined.device()) : joined;
  };
  return scaled(gathered, scale_) - scaled(targets, target_divisor_);
}

}  // namespace glia
