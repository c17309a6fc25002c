#include "job/targets.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "nn/signed.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace glia::job {
namespace {

/// The classes in some samples, as far as it takes to find `enough`. Other values are all class 0.
std::set<std::int64_t> classes_in(const Dataset& part, const PortCodec& port, std::size_t enough) {
  constexpr std::int64_t rows = 64;
  const bool are_labels = port.has_class_axis() ? port.field().index_count > 0 : port.has_classes();
  const std::int64_t ignored = ignored_label(port.field());
  std::set<std::int64_t> seen;
  for (std::int64_t first = 0; first < part.size() && seen.size() < enough; first += rows) {
    const Batch batch = part.batch(io::Run{first, std::min(rows, part.size() - first)}.indices());
    for (const double value : batch["values"].to(DType::float64).read<double>()) {
      if (std::isnan(value) || (are_labels && value == ignored)) continue;
      seen.insert(are_labels ? std::llround(value) : 0);
    }
    if (!are_labels && !seen.empty()) break;
  }
  return seen;
}

/// The shape of one number for each of the port's channels, over joined samples.
Shape channel_shape(const Port& port) {
  Shape shape = Shape::filled(port.shape.size(), 1);
  if (!shape.empty()) shape[port.axis] = fixed_part(port.shape)[port.axis];
  return shape;
}

Tensor mean_by_channel(const Port& port, const Tensor& joined) {
  if (channel_shape(port).numel() == 1) return reshape(mean(joined), {1});
  Axes others;
  for (std::int64_t axis = 0; axis < joined.rank(); ++axis) {
    if (axis != port.axis + 1) others.push_back(axis);
  }
  return mean(joined, others);
}

/// Squared errors are recorded as multiples of this: each channel's squared scale.
Tensor unit_of_squares(const PortCodec& port) {
  const Shape shape = with_batch_axis(fixed_part(port.port.network_shape), 1);
  const Tensor squares = mean_by_channel(
      port.port,
      square(port.denormalized_targets(ones(shape)) - port.denormalized_targets(zeros(shape))));
  return where(squares == 0, 1, squares);
}

/// The weights of those values that count, and 0 for the others.
Tensor counts_of(const Tensor& counted, const Batch& batch) {
  const Tensor* given = batch.find("sample_weight");
  if (given == nullptr) return counted.to(DType::float64);
  Tensor weight = given->to(DType::float64);
  while (weight.rank() < counted.rank()) weight = unsqueeze(weight, -1);
  return where(counted, weight, 0);
}

/// The squared errors, and how much counts. Both are means over each channel's elements.
std::pair<Tensor, Tensor> score_values(const PortCodec& port, const Tensor& unit,
                                       const Tensor& errors, const Batch& batch) {
  const Tensor counted = isfinite(errors);
  const Tensor counts = port.in_port_shape(counts_of(port.in_network_shape(counted), batch));
  return {mean_by_channel(port.port, square(where(counted, errors, 0)) * counts) /
              unit.to(errors.device()),
          mean_by_channel(port.port, counts)};
}

/// The same for what is right, over all elements.
std::pair<Tensor, Tensor> score_classes(const PortCodec& port, const Tensor& output,
                                        const Tensor& target, const Batch& batch) {
  Tensor is_right, counted;
  if (port.has_class_axis()) {
    const std::int64_t axis = port.port.class_axis, ignored = ignored_label(port.field());
    const Tensor labels = is_floating(target.dtype())
                              ? where(isfinite(sum(target, axis)), argmax(target, axis), ignored)
                              : target;
    is_right = argmax(output, axis) == labels;
    counted = labels != ignored;
  } else {
    const double threshold = port.port.meaning == Meaning::binary_logits ? 0 : 0.5;
    is_right = logical_not(logical_xor(output > threshold, target > 0.5));
    counted = isfinite(target);
  }
  const Tensor counts = counts_of(counted, batch);
  return {mean(where(is_right, counts, 0)), mean(counts)};
}

/// Notes how many classes integer labels have, from which the last layer may get its width.
void count_classes(const Column& target, Field& field, const io::Runs& chosen) {
  const bool may_be_probabilities =
      without_unit_axes(field.shape).size() == 1 && is_floating(field.dtype);
  if (field.kind == Kind::label || nn::meaning_of(field.loss) != Meaning::logits ||
      may_be_probabilities)
    return;
  const std::int64_t ignored = ignored_label(field);
  double greatest = 0;
  target.visit(chosen, [&](const Tensor& values, Dataset::Indices /*numbers*/) {
    for (const double label : values.to(DType::float64).read<double>()) {
      if (label != ignored && label > greatest) greatest = label;
    }
  });
  greatest = target.ranks.max(scalar(greatest, DType::float64)).item<double>();
  field.index_count = static_cast<std::int64_t>(std::min(greatest, 1e9)) + 1;
}

void add_errors(const PortCodec& port, const Tensor& squares, const Tensor& counted,
                nn::Named<double>& columns) {
  const auto by_field = [&](const Tensor& channels) {
    return port.separate(broadcast_to(reshape(channels, channel_shape(port.port)),
                                      with_batch_axis(fixed_part(port.port.shape), 1)));
  };
  const std::vector<Tensor> sums = by_field(squares), counts = by_field(counted);
  for (std::size_t i = 0; i < sums.size(); ++i) {
    if (port.field(i).statistic != Statistic::value) continue;
    columns.emplace_back("val_rmse." + port.field(i).name,
                         sqrt(mean(sums[i]) / mean(counts[i])).item<double>());
  }
}

}  // namespace

void encode_labels(Column& target, Field& field, const io::Runs& chosen) {
  if (target.values.defined()) return count_classes(target, field, chosen);
  if (nn::meaning_of(field.loss) == Meaning::values) {
    fail<InputError>("{} holds text, such as '{}', which needs a loss such as \"cross_entropy\"",
                     target.origin(),
                     *std::ranges::find_if_not(target.labels, &std::string::empty));
  }
  if (field.kind != Kind::label) {
    std::set<std::string> distinct(target.labels.begin(), target.labels.end());
    distinct.erase("");
    field.classes.assign(distinct.begin(), distinct.end());
  }
  const Names classes = field.classes.empty()
                            ? counted_classes(std::max<std::int64_t>(field.index_count, 2))
                            : field.classes;
  std::map<std::string_view, double> positions;
  for (const std::string& name : classes) positions.emplace(name, positions.size());
  positions.emplace("", NAN);
  std::vector<double> indices;
  for (const std::string& label : target.labels) {
    const auto found = positions.find(label);
    if (found == positions.end()) {
      fail<InputError>("{}: the model has no class '{}'; {}", target.origin(), label,
                       suggest(label, classes));
    }
    indices.push_back(found->second);
  }
  target.values = tensor(indices);
}

void check_parts(const PortCodec& port, const Column& target, const DataSplit& parts,
                 Names& notes) {
  const Names classes = port.classes();
  const std::size_t count = std::max<std::size_t>(classes.size(), 1);
  const std::set<std::int64_t> trained = classes_in(parts.training, port, count);
  const std::set<std::int64_t> validated =
      classes_in(parts.validation, port, trained.size() == count ? 1 : count);
  if (trained.empty() || (validated.empty() && parts.validation.size() > 0)) {
    fail<InputError>("{} has only missing values in the {} part; choose another split",
                     target.origin(), trained.empty() ? "training" : "validation");
  }
  Names unseen;
  for (const std::int64_t label : validated) {
    if (!trained.contains(label)) unseen.push_back(classes[label]);
  }
  if (unseen.empty()) return;
  notes.push_back(fmt::format(
      "the model cannot learn the classes of '{}' that only the validation part has: {}",
      target.field.name, quoted_list(unseen)));
}

void add_metrics(TaskSetup& setup, const std::shared_ptr<const Codec>& codec) {
  std::vector<Tensor> units;
  for (const PortCodec& port : codec->outputs.ports)
    units.push_back(port.has_classes() ? Tensor() : unit_of_squares(port));
  setup.encoded_metrics = [codec, units](const std::vector<Tensor>& outputs, const Batch& batch) {
    TensorMap metrics;
    const std::vector<Tensor> decoded = codec->decode(outputs, batch);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const PortCodec& port = codec->outputs.ports[i];
      const auto [total, counted] =
          port.has_classes() ? score_classes(port, outputs[i], batch[numbered("targets", i)], batch)
                             : score_values(port, units[i],
                                            decoded[i].to(DType::float64) -
                                                codec->decoded_targets(i, batch).to(DType::float64),
                                            batch);
      metrics.set(numbered(port.has_classes() ? "right" : "squares", i), total);
      metrics.set(numbered("counted", i), counted);
    }
    return metrics;
  };
  setup.summarize = [codec, units](const TensorMap& metrics) {
    nn::Named<double> columns;
    for (std::size_t i = 0; i < units.size() && metrics.contains("counted"); ++i) {
      const PortCodec& port = codec->outputs.ports[i];
      const Tensor& counted = metrics[numbered("counted", i)];
      if (port.has_classes()) {
        columns.emplace_back(units.size() == 1 ? "val_accuracy" : "val_accuracy." + port.port.name,
                             safe_divide(metrics[numbered("right", i)], counted).item<double>());
      } else {
        add_errors(port, metrics[numbered("squares", i)] * units[i], counted, columns);
      }
    }
    return columns;
  };
}

}  // namespace glia::job
