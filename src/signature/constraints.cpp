#include "signature/constraints.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "signature/transform.hpp"

#include <algorithm>
#include <cmath>

namespace glia {
namespace {

/// A residual that is this much smaller than a typical error comes from rounding.
constexpr double negligible = 1e-6;

double least_of(const Field& field) {
  return std::max(field.lower.value_or(-HUGE_VAL), Transform(field).least());
}

double most_of(const Field& field) { return field.upper.value_or(HUGE_VAL); }

void accumulate(Tensor& total, const Tensor& part) {
  total = total.defined() ? total + part : part;
}

}  // namespace

Constraints::Constraints(const Signature& signature)
    : signature_(signature), skips_gaps_(signature.missing >= Missing::mask) {
  for (const Field& field : signature.outputs) {
    if (!field.lower && !field.upper) continue;
    if (field.kind == Kind::label ||
        !std::isfinite(field.lower.value_or(0) - field.upper.value_or(0)))
      fail<InputError>("'{}' needs real values, and finite numbers as its bounds", field.name);
    if (least_of(field) < most_of(field)) continue;
    fail<InputError>("no value of '{}' lies above {:g} and below {:g}", field.name, least_of(field),
                     most_of(field));
  }
  for (const Signature::Law& law : signature.laws) {
    laws.emplace_back(law, signature);
    for (std::size_t i = 0; i + 1 < laws.size(); ++i) require_compatible(laws[i], laws.back());
  }
}

bool Constraints::involve(std::size_t output) const {
  const Field& field = signature_.outputs[output];
  const auto has_it = [&](const Law& law) { return std::ranges::count(law.outputs, output) > 0; };
  return field.lower || field.upper || field.statistic == Statistic::quantile ||
         std::ranges::any_of(laws, has_it);
}

bool Constraints::may_conflict() const {
  return laws.size() > 1 || (laws.size() == 1 && !has_free_output(laws[0]));
}

bool Constraints::is_free(std::size_t output) const {
  const Field& field = signature_.outputs[output];
  return !field.lower && !field.upper && !Transform(field).is_monotonic();
}

bool Constraints::has_free_output(const Law& law) const {
  return std::ranges::any_of(law.outputs, [&](std::size_t output) { return is_free(output); });
}

void Constraints::require_compatible(const Law& a, const Law& b) const {
  if (a.law.name == b.law.name) fail<InputError>("two laws are called '{}'", a.law.name);
  if (a.law.penalty > 0 || b.law.penalty > 0) return;
  const bool are_bounded = !has_free_output(a) && !has_free_output(b);
  for (const std::size_t output : a.outputs) {
    if (std::ranges::count(b.outputs, output) == 0) continue;
    if (!are_bounded && !(is_free(output) && a.is_pointwise != b.is_pointwise)) continue;
    fail<InputError>(
        "the laws '{}' and '{}' would both have to correct '{}', {}; give one of them a 'penalty'",
        a.law.name, b.law.name, signature_.outputs[output].name,
        are_bounded ? "as neither has a target without bounds or a transform"
                    : "one at each position and one in a sum");
  }
}

Tensor Constraints::bounded(std::size_t output, const Tensor& values) const {
  const Field& field = signature_.outputs[output];
  const Tensor raised = field.lower ? where(values < *field.lower, *field.lower, values) : values;
  return field.upper ? where(raised > *field.upper, *field.upper, raised) : raised;
}

Constraints::Tensors Constraints::bounded(Tensors values) const {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = bounded(i, values[i]);
  return values;
}

Tensor Constraints::scale_of(std::size_t output, Device device) const {
  std::vector<double> scales = raw_error_scale(signature_.outputs[output], signature_.is_built_in);
  if (scales.empty()) return scalar(1, DType::float64, device);
  return tensor(scales, statistics_shape(signature_.outputs[output])).to(device);
}

/// Undefined if they share no output.
Tensor Constraints::inner_product(const Law& law, const Law::Slopes& a,
                                  const Law::Slopes& b) const {
  Tensor all;
  for (const auto& [output, slope] : a) {
    if (!b.contains(output)) continue;
    accumulate(all, law.total(slope * b.at(output) * square(scale_of(output, slope.device()))));
  }
  return all;
}

/// For a law whose outputs all have bounds. Each value moves in proportion to its distance from a
/// bound, so that a zero stays a zero, as long as that is enough.
Tensor Constraints::rescale(const Law& law, Tensors& values, const TensorMap& given) const {
  const Tensor residual = law.residual(values, given, skips_gaps_);
  const Tensor is_gap = isnan(residual), excess = where(is_gap, 0, residual);
  // The sign is taken apart from the size, which would have no slope at 0.
  const Tensor side = where(excess > 0, 1, -ones_like(excess)), need = excess * side;
  struct Move {
    std::size_t output;
    Tensor direction, first, further;
  };
  std::vector<Move> moves;
  Tensor first_reach, further_reach, typical;
  for (const auto& [output, slope] : law.slopes(values, given)) {
    const double least = least_of(signature_.outputs[output]),
                 most = most_of(signature_.outputs[output]);
    const Tensor y = where(slope == 0, 0, values[output]), scale = scale_of(output, y.device());
    const Tensor direction = -sign(slope) * law.over(side, y), rises = direction > 0;
    const Tensor size = std::isfinite(least) ? y - least : std::isfinite(most) ? most - y : abs(y);
    const Tensor first = std::isfinite(most) ? where(rises, most - y, size) : size;
    const Tensor further =
        where(rises, std::isinf(most) ? scale : 0 * scale, std::isinf(least) ? scale : 0 * scale);
    accumulate(first_reach, law.total(abs(slope) * first));
    accumulate(further_reach, law.total(abs(slope) * further));
    accumulate(typical, law.total(abs(slope) * scale));
    moves.push_back({output, direction, first, further});
  }
  const Tensor suffices = need <= first_reach, rest = where(suffices, 0, need - first_reach);
  const Tensor first_share = where(suffices, safe_divide(need, first_reach), 1);
  const Tensor further_share = where(is_gap, NAN, safe_divide(rest, further_reach));
  for (const auto& [output, direction, first, further] : moves) {
    Tensor& y = values[output];
    const Tensor step = first * law.over(first_share, y) + further * law.over(further_share, y);
    y = bounded(output, y + direction * step);
  }
  return logical_and(further_reach == 0, rest > negligible * typical);
}

/// The least change of the free outputs, in units of their scales. By Gram-Schmidt, it keeps what
/// the `earlier` directions have achieved.
Tensor Constraints::project(const Law& law, std::vector<Law::Slopes>& earlier, Tensors& values,
                            const TensorMap& given) const {
  const Law::Slopes slopes = law.slopes(values, given);
  Law::Slopes direction = slopes;
  std::erase_if(direction, [&](const auto& entry) { return !is_free(entry.first); });
  const Tensor full = inner_product(law, direction, direction);
  for (const Law::Slopes& other : earlier) {
    const Tensor overlap = inner_product(law, direction, other);
    if (!overlap.defined()) continue;
    const Tensor share = safe_divide(overlap, inner_product(law, other, other));
    for (const auto& [output, slope] : other)
      accumulate(direction[output], -law.over(share, slope) * slope);
  }
  const Tensor length = inner_product(law, direction, direction);
  const Tensor is_stuck = length <= 1e-20 * full;
  const Tensor residual = law.residual(values, given, skips_gaps_), is_gap = isnan(residual);
  const Tensor step = where(is_gap, 0, residual) / where(is_stuck, 1, length);
  for (auto& [output, slope] : direction) {
    slope = where(law.over(is_stuck, slope), 0, slope);
    const Tensor change = law.over(step, slope) * slope * square(scale_of(output, slope.device()));
    values[output] = where(law.over(is_gap, slope), NAN, values[output] - change);
  }
  earlier.push_back(direction);
  const Tensor typical = inner_product(law, slopes, slopes);
  return logical_and(is_stuck, square(residual) > negligible * negligible * typical);
}

/// Each is pushed beyond its neighbour on the side of the median.
void Constraints::order_quantiles(Tensors& values) const {
  const std::vector<Field>& fields = signature_.outputs;
  const std::size_t targets = targets_of(signature_).size();
  for (std::size_t target = 0; target < targets; ++target) {
    for (const double side : {-1, 1}) {
      std::map<double, std::size_t> outwards;
      for (std::size_t i = targets; i < fields.size(); ++i) {
        if (fields[i].statistic != Statistic::quantile || fields[i].target != fields[target].name)
          continue;
        const double distance = side * (fields[i].loss.get<double>("level") - 0.5);
        if (distance > 0) outwards[distance] = i;
      }
      Tensor inner = values[target];
      for (const auto& [distance, i] : outwards)
        inner = values[i] = side > 0 ? maximum(values[i], inner) : minimum(values[i], inner);
    }
  }
}

std::vector<std::pair<const Law*, Tensor>> Constraints::enforce(Tensors& values,
                                                                const TensorMap& given) const {
  values = bounded(std::move(values));
  std::vector<std::pair<const Law*, Tensor>> failures;
  std::vector<Law::Slopes> directions;
  // A projection leaves the bounded outputs alone, so those are settled first.
  for (const bool projects : {false, true}) {
    for (const Law& law : laws) {
      if (law.law.penalty > 0 || has_free_output(law) != projects) continue;
      failures.emplace_back(
          &law, projects ? project(law, directions, values, given) : rescale(law, values, given));
    }
  }
  order_quantiles(values);
  return failures;
}

Tensor Constraints::squared_distance(const Law& law, const Tensors& values,
                                     const TensorMap& given) const {
  const Law::Slopes slopes = law.slopes(values, given);
  const Tensor residual = law.residual(values, given, skips_gaps_);
  return safe_divide(square(where(isnan(residual), 0, residual)),
                     inner_product(law, slopes, slopes));
}

}  // namespace glia
