#include "evaluation/targets.hpp"

#include <glia/ops.hpp>

#include <algorithm>
#include <cmath>

namespace glia::evaluation {
namespace {

/// What the data leave open, the model may say.
Field as_scored(const Field& known, const job::Column& column) {
  Field field = column.field;
  field.name = known.name;
  if (field.units.empty()) field.units = known.units;
  if (field.axes.empty() && field.shape == known.shape) field.axes = known.axes;
  field.axes.resize(field.shape.size());
  return field;
}

/// Where training had no value, and so the model gives none. Undefined if there is no such place.
Tensor untrained_positions(const Field& field) {
  if (unseen_positions(field).empty()) return {};
  return reshape(tensor(field.min) > tensor(field.max), statistics_shape(field));
}

/// The inputs without which an exact law may leave this output missing.
Names inputs_of_laws(const Codec& codec, std::size_t output) {
  Names inputs;
  for (const Law& law : codec.constraints.laws) {
    if (law.law.penalty == 0 && std::ranges::count(law.outputs, output) > 0)
      inputs.insert(inputs.end(), law.inputs.begin(), law.inputs.end());
  }
  return codec.may_lack_inputs() ? inputs : Names();
}

/// True for each sample that has a NaN, in a tensor of this rank.
Tensor samples_with_gaps(const Tensor& samples, std::size_t rank) {
  const Tensor gaps = isnan(reshape(samples.to(DType::float64), {samples.size(0), -1}));
  return reshape(max(gaps, 1), with_batch_axis(Shape::filled(rank - 1, 1), samples.size(0)));
}

Target numeric_target(const Codec& codec, std::size_t position, const job::Column& column) {
  const Signature& signature = codec.signature;
  const Field& known = signature.outputs[position];
  const Field field = as_scored(known, column);
  const bool is_state =
      signature.rollout && std::ranges::count(signature.inputs, known.name, &Field::name) > 0;
  const std::string before = is_state ? known.name : signature.rollout ? "" : known.increment_of;
  std::string spread;
  std::map<double, std::string> quantiles;
  for (const Field& output : signature.outputs) {
    if (output.target != known.name) continue;
    if (output.statistic == Statistic::spread) spread = output.name;
    if (output.statistic == Statistic::quantile)
      quantiles.emplace(output.loss.get<double>("level"), output.name);
  }
  // Beside quantiles, it is only the disagreement of an ensemble's members.
  if (!quantiles.empty()) spread.clear();
  Scores::Subject subject{known.name, field.units, {}, !before.empty(), !spread.empty()};
  for (const auto& quantile : quantiles) subject.levels.push_back(quantile.first);

  const auto outcomes = [=, name = known.name, tied = inputs_of_laws(codec, position),
                         untrained = untrained_positions(known)](const Predicted& batch) {
    const Tensor &target = batch.targets[name], &prediction = batch.outputs[name];
    const auto shaped = [&](const Tensor& values) { return reshape(values, target.shape()); };
    Outcomes result{target, shaped(prediction)};
    if (!before.empty()) result.persistence = shaped(batch.before[before]);
    if (!spread.empty()) result.spread = shaped(batch.outputs[spread]);
    for (const auto& quantile : quantiles)
      result.quantiles.push_back(shaped(batch.outputs[quantile.second]));
    // Any other NaN is the model's fault, and has to show in its scores.
    Tensor may_lack = untrained.defined() ? shaped(broadcast_to(untrained, prediction.shape()))
                                          : zeros({}, DType::boolean);
    if (!before.empty()) may_lack = logical_or(may_lack, isnan(shaped(batch.inputs[before])));
    for (const std::string& input : tied) {
      if (const Tensor* values = batch.inputs.find(input))
        may_lack = logical_or(may_lack, samples_with_gaps(*values, target.rank()));
    }
    result.is_unpredicted = logical_and(may_lack, isnan(result.prediction));
    return result;
  };
  return {subject, field, outcomes, position};
}

/// NaN where a probability is.
Tensor likeliest_class(const Tensor& probabilities, std::int64_t axis) {
  return where(isnan(sum(probabilities, axis)), NAN,
               argmax(probabilities, axis).to(DType::float64));
}

Tensor above_half(const Tensor& values) {
  return where(isnan(values), NAN, (values > 0.5).to(DType::float64));
}

const Tensor& probabilities_of(const PortCodec& port, const Predicted& batch) {
  const Tensor* own = batch.outputs.find("probability." + port.port.name);
  return own != nullptr ? *own : batch.outputs["probability"];
}

Tensor joined_targets(const PortCodec& port, const Predicted& batch) {
  std::vector<Tensor> values(port.fields.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Field& field = port.field(i);
    values[i] =
        shaped_as(batch.targets[field.name].to(DType::float64), field.shape, field, field.name);
  }
  return port.join(values);
}

/// One of a port's fields, which holds the numbers of classes, or numbers from 0 to 1.
Target label_target(const PortCodec& port, std::size_t i, const job::Column& column) {
  const auto outcomes = [&port, i](const Predicted& batch) {
    const Tensor& probabilities = probabilities_of(port, batch);
    const Tensor labels = batch.targets[port.field(i).name].to(DType::float64);
    const Tensor chosen = port.has_class_axis()
                              ? likeliest_class(probabilities, port.port.class_axis)
                              : above_half(probabilities);
    const Tensor joined = reshape(chosen, joined_targets(port, batch).shape());
    return Outcomes{port.has_class_axis()
                        ? where(labels == ignored_label(port.field(i)), NAN, labels)
                        : above_half(labels),
                    reshape(port.separate(joined)[i], labels.shape())};
  };
  return {{port.field(i).name, "", port.classes()},
          as_scored(port.field(i), column),
          outcomes,
          port.fields[i]};
}

/// A port whose targets are a probability for each class.
Target probability_target(const PortCodec& port, const job::Column& column) {
  const std::int64_t axis = port.port.class_axis;
  Field field = as_scored(port.field(), column);
  if (port.fields.size() > 1) field.name = port.port.name;
  if (field.shape == port.port.network_shape) {
    field.shape.erase(axis - 1);
    field.axes.erase(field.axes.begin() + axis - 1);
  }
  const auto outcomes = [&port, axis, shape = field.shape](const Predicted& batch) {
    const auto classes_of = [&](const Tensor& probabilities) {
      const Tensor classes = likeliest_class(probabilities, axis);
      return reshape(classes, with_batch_axis(shape, classes.size(0)));
    };
    return Outcomes{classes_of(port.in_network_shape(joined_targets(port, batch))),
                    classes_of(probabilities_of(port, batch))};
  };
  return {{field.name, "", port.classes()}, field, outcomes, port.fields[0]};
}

}  // namespace

std::vector<Target> targets_in(const Codec& codec, const std::vector<job::Column>& columns) {
  std::vector<Target> targets;
  for (const PortCodec& port : codec.outputs.ports) {
    if (port.has_class_axis() && port.field().index_count == 0) {
      targets.push_back(probability_target(port, columns[port.fields[0]]));
      continue;
    }
    for (std::size_t i = 0; i < port.fields.size(); ++i) {
      const std::size_t position = port.fields[i];
      if (position >= columns.size()) continue;
      targets.push_back(port.has_classes() ? label_target(port, i, columns[position])
                                           : numeric_target(codec, position, columns[position]));
    }
  }
  std::ranges::sort(targets, {}, &Target::column);
  return targets;
}

}  // namespace glia::evaluation
