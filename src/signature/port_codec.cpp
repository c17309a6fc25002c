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

Tensor positive_spread(const Tensor& output) {
  // The least that `gaussian_nll_loss` tells apart.
  constexpr double least = 1e-3;
  return softplus(output) + least;
}

PortCodec::PortCodec(const Port& described, std::span<const Field> all,
                     std::vector<std::size_t> positions, bool is_built_in)
    : PortLayout(described, all, std::move(positions), is_built_in) {
  Shape values = port.network_shape;
  if (has_class_axis()) require(port.class_axis > 0 && port.class_axis <= values.size());
  if (has_class_axis() && field().index_count > 0) values.erase(port.class_axis - 1);
  require(std::ranges::count(values, Signature::dynamic) ==
              std::ranges::count(port.shape, Signature::dynamic) &&
          fixed_part(values).numel() == fixed_part(feature_shape()).numel());
  set_limits();
  set_transform();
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

bool PortCodec::is_transformed() const {
  return !is_built_in_ && std::ranges::any_of(transforms_, &Transform::is_monotonic);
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
    Tensor features = transforms_[i].features(block, axis);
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
