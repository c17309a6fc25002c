#include "job/weights.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "data/places.hpp"
#include "signature/match.hpp"

#include <algorithm>
#include <numbers>

namespace glia::job {
namespace {

constexpr double degree = std::numbers::pi / 180;

/// Calls `each` with the rows of some samples at a time on every rank, until it returns true.
bool any_rows(const Column& column, const io::Runs& numbers,
              const std::function<bool(const Tensor&)>& each) {
  const std::int64_t length = io::samples_per_read(column.field.shape.numel() * sizeof(double), 1);
  return std::ranges::any_of(io::cut_into({0, numbers.size()}, length), [&](const io::Run& run) {
    return each(column.rows(numbers.at(run.indices())));
  });
}

double radians_per_unit(const Column& angles) {
  const std::string& units = angles.field.units;
  if (units.starts_with("deg") || units.starts_with("Deg") || units == "°") return degree;
  if (units.starts_with("rad")) return 1;
  const auto exceeds_radians = [](const Tensor& rows) {
    return max(abs(rows) > 1.571).item<bool>();
  };
  if (units.empty() && any_rows(angles, io::all_samples(angles.shape()[0]), exceeds_radians))
    return degree;
  fail<InputError>("{} has the units '{}', which are neither degrees nor radians", angles.origin(),
                   units);
}

/// Without the axes along which nothing changes.
Tensor without_repeats(Tensor x) {
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    const Tensor first = slice(x, axis, 0, 1);
    if (min(x == first).item<bool>()) x = first;
  }
  while (x.rank() > 0 && x.size(-1) == 1) x = squeeze(x, -1);
  return x;
}

}  // namespace

Column unchecked_weights(const Samples& samples, const Config& setting) {
  const std::string text = setting.kind() == Config::Kind::text ? setting.as<std::string>() : "";
  const bool is_cosine = text.starts_with("cos(") && text.ends_with(')') && !samples.has(text);
  Column weights = samples.open_beside(
      is_cosine ? Config(text.substr(4, text.size() - 5)).set_origin(setting.origin()) : setting);
  if (!weights.values.defined())
    setting.refuse(fmt::format("{} holds text, not weights", weights.origin()));
  const double radians = is_cosine ? radians_per_unit(weights) : 0;
  weights.convert = [radians, fills_gaps = samples.missing != Missing::error](const Tensor& rows) {
    Tensor values = rows.to(DType::float64);
    if (radians != 0) {
      values = cos(values * radians);
      // A pole in float32 radians lies just beyond the pole.
      values = where(abs(values) < 1e-7, 0, values);
    }
    return fills_gaps ? where(isnan(values), 0, values) : values;
  };
  for (const Column& target : samples.targets) weights_over(target, weights, weights.rows({}));
  return weights;
}

void check_weights(Column& weights, const Samples& samples) {
  weights.visit(samples.numbers(), [&](const Tensor& rows, Dataset::Indices numbers) {
    weights.checksum += hash_samples(rows.to(DType::float32), numbers);
    const View<const double> values = rows.read<double>();
    const auto fault = std::ranges::find_if(values, [](double x) { return !(x >= 0 && x < 1e30); });
    if (fault == values.end()) return;
    const std::int64_t position = fault - values.begin(), per_sample = weights.field.shape.numel();
    fail<InputError>("{} gives the weight {}, but weights lie from 0 to 1e30",
                     weights.place(numbers[position / per_sample], position % per_sample),
                     io::spelled(*fault, {}));
  });
  weights.checksum = weights.total(weights.checksum);
  require_some_weight(weights, samples.numbers(), "");
}

Column open_weights(const Samples& samples, const Config& setting) {
  Column weights = unchecked_weights(samples, setting);
  check_weights(weights, samples);
  return weights;
}

void require_some_weight(const Column& weights, const io::Runs& numbers, std::string_view part) {
  const auto counts = [](const Tensor& rows) {
    return max(rows.to(DType::float32)).item<double>() > 0;
  };
  if (numbers.size() == 0 || any_rows(weights, numbers, counts)) return;
  fail<InputError>("{} gives all {}{}samples the weight 0", weights.origin(), part,
                   part.empty() ? "" : " ");
}

Tensor weights_over(const Column& target, const Column& weights, const Tensor& rows) {
  const Field &own = weights.field, &other = target.field;
  Shape shape = Shape::filled(other.shape.size(), 1);
  if (own.axes.empty() || other.axes.empty()) {
    if (without_unit_axes(own.shape) == without_unit_axes(other.shape)) shape = other.shape;
  } else {
    require_same_grid(weights.origin(), own.axes, target.origin(), other.axes);
    for (std::size_t i = 0; i < own.axes.size(); ++i) {
      const std::size_t axis =
          std::ranges::find(other.axes, own.axes[i].name, &Signature::Axis::name) -
          other.axes.begin();
      if (axis < shape.size() && other.shape[axis] == own.shape[i]) shape[axis] = own.shape[i];
    }
  }
  if (shape.numel() != own.shape.numel()) {
    fail<InputError>(
        "{} has weights of shape {} in each sample, but the target {} has the shape {}, and not "
        "all "
        "of their dimensions",
        weights.origin(), own.shape, target.origin(), other.shape);
  }
  return reshape(rows, with_batch_axis(shape, rows.size(0)));
}

PortWeights::PortWeights(const Samples& samples, const Codec& codec, const Batch& encoded) {
  const Column& weights = samples.weights.value();
  if (weights.field.shape.numel() == 1) return;
  const Tensor numbers = unsqueeze(arange(weights.field.shape.numel()), 0);
  std::vector<Tensor> fields;
  fields.reserve(samples.targets.size());
  for (const Column& target : samples.targets) {
    fields.push_back(broadcast_to(weights_over(target, weights, numbers),
                                  with_batch_axis(target.field.shape, 1)));
  }
  const std::vector<Tensor> joined = codec.outputs.join(fields);
  for (std::size_t i = 0; i < joined.size(); ++i) {
    const PortCodec& port = codec.outputs.ports[i];
    const Tensor& targets = encoded[numbered("targets", i)];
    Tensor own = reshape(joined[i], targets.shape());
    bool fits = true;
    // The classes of a place have one loss between them.
    if (port.has_class_axis() && is_floating(targets.dtype())) {
      const Tensor first = slice(own, port.port.class_axis, 0, 1);
      fits = min(own == first).item<bool>();
      own = squeeze(first, port.port.class_axis);
    }
    own = without_repeats(own[0]);
    if (i == 0) sources_ = own;
    if (fits && own.shape() == sources_.shape() && min(own == sources_).item<bool>()) continue;
    fail<InputError>(
        "{} varies within a sample, and cannot be lined up with the output '{}' of shape {}{}",
        weights.origin(), port.port.name, sample_shape(targets),
        fits ? " as with the first; give all outputs the same layout" : "");
  }
}

Tensor PortWeights::operator()(const Tensor& rows) const {
  if (!sources_.defined()) return flatten(rows);
  return reshape(index_select(flatten(rows, 1), 1, flatten(sources_)),
                 with_batch_axis(sources_.shape(), rows.size(0)));
}

}  // namespace glia::job
