#include "signature/fields.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "signature/transform.hpp"

#include <algorithm>
#include <cmath>

namespace glia {
namespace {

/// Pairs the axes from `i` and `j` on, either of which may skip those of size 1.
bool pair_axes(const Shape& found, std::size_t i, Shape& wanted, std::size_t j) {
  const bool has_found = i < found.size(), has_wanted = j < wanted.size();
  if (!has_found && !has_wanted) return true;
  if (has_found && has_wanted && (wanted[j] == found[i] || wanted[j] == Signature::dynamic)) {
    const bool was_dynamic = wanted[j] == Signature::dynamic;
    if (pair_axes(found, i + 1, wanted, j + 1)) {
      wanted[j] = found[i];
      return true;
    }
    if (!was_dynamic) return false;
  }
  if (has_found && found[i] == 1) return pair_axes(found, i + 1, wanted, j);
  return has_wanted && wanted[j] == 1 && pair_axes(found, i, wanted, j + 1);
}

}  // namespace

const Names& normalization_names() {
  static const Names names{"none", "standard", "minmax"};
  return names;
}

const Names& missing_names() {
  static const Names names{"error", "drop", "mask", "keep"};
  return names;
}

Names names_of(std::span<const Field> fields) {
  Names names(fields.size());
  std::ranges::transform(fields, names.begin(), &Field::name);
  return names;
}

std::span<const Field> targets_of(const Signature& signature) {
  const auto count = std::ranges::count(signature.outputs, Statistic::value, &Field::statistic);
  return std::span(signature.outputs).first(count);
}

Config text_list(const Names& texts) { return Config::list({texts.begin(), texts.end()}); }

Names texts_of(const Config& list) {
  Names texts;
  for (const Config& item : list.items()) texts.push_back(item.as<std::string>());
  return texts;
}

std::string numbered(std::string_view stem, std::size_t position) {
  return position == 0 ? std::string(stem) : fmt::format("{}_{}", stem, position);
}

Names counted_classes(std::int64_t count) {
  Names names(count);
  for (std::int64_t i = 0; i < count; ++i) names[i] = std::to_string(i);
  return names;
}

Shape with_batch_axis(Shape sample, std::int64_t samples) {
  sample.insert(0, samples);
  return sample;
}

bool is_fixed(const Shape& shape) { return std::ranges::count(shape, Signature::dynamic) == 0; }

Shape fixed_part(Shape shape) {
  std::ranges::replace(shape, Signature::dynamic, 1);
  return shape;
}

std::int64_t typical_size(const Field& field, std::size_t axis) {
  constexpr std::int64_t usual_size = 32;
  if (field.shape[axis] != Signature::dynamic) return field.shape[axis];
  return field.axes.empty() || field.axes[axis].typical_size == 0 ? usual_size
                                                                  : field.axes[axis].typical_size;
}

Shape without_unit_axes(const Shape& shape) {
  Shape rest;
  std::ranges::remove_copy(shape, std::back_inserter(rest), 1);
  return rest;
}

Shape statistics_shape(const Field& field) {
  Shape shape = Shape::filled(field.shape.size(), 1);
  for (const std::int64_t axis : field.per.value_or(Axes())) shape[axis] = field.shape[axis];
  return shape;
}

bool transforms(const Field& field) {
  return std::ranges::count(field.shift, 0) + std::ranges::count(field.scale, 1) <
         2 * field.shift.size();
}

bool is_mapped(const Field& field) {
  return !field.increment_of.empty() || Transform(field).is_monotonic();
}

std::vector<double> raw_error_scale(const Field& field, bool is_built_in) {
  if (is_built_in || !Transform(field).is_monotonic())
    return field.error_scale.empty() ? field.scale : field.error_scale;
  // The scale is that of other values, so a quarter of the range stands in.
  std::vector<double> scales(field.min.size());
  for (std::size_t i = 0; i < scales.size(); ++i)
    scales[i] = std::max(field.max[i] - field.min[i], 0.0) / 4;
  return scales;
}

std::vector<std::size_t> unseen_positions(const Field& field) {
  std::vector<std::size_t> gaps;
  for (std::size_t i = 0; i < field.min.size(); ++i) {
    if (field.min[i] > field.max[i]) gaps.push_back(i);
  }
  return gaps;
}

bool is_distance(const Config& loss) {
  static const Names distances{"mse",      "l1",        "huber",        "relative_l2",
                               "quantile", "quantiles", "gaussian_nll", "crps"};
  return loss != Config() && std::ranges::count(distances, loss.type()) > 0;
}

bool needs_float64(const Field& field) {
  if (field.transform != Config() && field.transform.type() == "time") return true;
  return !std::ranges::equal(field.shift, field.scale, [](double shift, double scale) {
    return scale == 0 || (std::abs(shift) <= 0x1p14 * scale && scale > 1e-30 && scale < 1e30);
  });
}

std::optional<Shape> conform(const Shape& found, const Shape& wanted, bool may_be_flat) {
  Shape result = wanted;
  if (found == wanted || pair_axes(found, 0, result, 0)) return result;
  if (!may_be_flat || without_unit_axes(found).size() > 1 || !is_fixed(found)) return {};
  const std::int64_t known = fixed_part(wanted).numel();
  if (std::ranges::count(wanted, Signature::dynamic) > 1 || known == 0) return {};
  std::ranges::replace(result, Signature::dynamic, found.numel() / known);
  return result.numel() == found.numel() ? std::optional(result) : std::nullopt;
}

std::int64_t ignored_label(const Field& field) {
  return field.loss.get<std::int64_t>("ignore_index", -100);
}

std::optional<InvalidValue> find_invalid(const Field& field, const Tensor& samples,
                                         bool may_be_missing) {
  const Transform transform(field);
  const bool is_real = field.kind == Kind::real;
  if (samples.numel() == 0) return {};
  if (is_real && !transform.has_domain() &&
      (!is_floating(samples.dtype()) || isfinite(sum(samples)).item<bool>()))
    return {};
  constexpr std::int64_t few = 1024;  // For more, two reductions are quicker than the loop below.
  if (transform.type == Transform::Type::log && samples.numel() > few &&
      min(samples).item<double>() > transform.least() && max(samples).item<double>() < HUGE_VAL)
    return {};
  const bool is_probability = field.kind == Kind::label && field.index_count == 0;
  const std::int64_t last = field.index_count - 1, ignored = ignored_label(field);
  const auto fault_of = [&](double x) -> std::string {
    if (may_be_missing && std::isnan(x)) return {};
    if (is_real && !std::isfinite(x)) return "which is not a finite number";
    if (is_real) return transform.takes(x) ? "" : transform.domain();
    if (is_probability) return x >= 0 && x <= 1 ? "" : "but the loss takes targets in [0, 1]";
    if (x - std::floor(x) != 0) return "which is not a whole number";
    if (last < 0 || (x >= 0 && x <= last)) return {};
    if (field.kind == Kind::index)
      return fmt::format("but the model takes indices from 0 to {}", last);
    return x == ignored
               ? ""
               : fmt::format("but labels for {} outputs must lie in [0, {}]", last + 1, last);
  };
  std::int64_t position = 0;
  for (const double x : samples.to_vector<double>()) {
    const bool is_fine = is_real && std::isfinite(x) && transform.takes(x);
    if (!is_fine && !fault_of(x).empty()) return InvalidValue{position, x, fault_of(x)};
    ++position;
  }
  return {};
}

void require_valid(const Field& field, const Tensor& samples, bool may_be_missing,
                   std::int64_t first_sample) {
  const std::optional<InvalidValue> found = find_invalid(field, samples, may_be_missing);
  if (!found) return;
  const std::int64_t width = samples.rank() == 0 ? 1 : sample_shape(samples).numel();
  fail<InputError>("sample {} (counting from 0) holds {} in '{}', {}",
                   first_sample + found->position / width, found->value, field.name, found->reason);
}

}  // namespace glia
