#include "train/job/targets.hpp"

#include "core/fail.hpp"
#include "train/chunks.hpp"
#include "train/trained_model.hpp"

#include <glia/ops.hpp>

#include <cmath>
#include <map>
#include <set>

namespace glia::job {
namespace {

std::int64_t ignored_label(const nn::Loss& loss) {
  const std::int64_t usual = CrossEntropyOptions().ignore_index;
  return loss.config().get<std::int64_t>("ignore_index", usual);
}

std::vector<std::string> counted_classes(std::int64_t count) {
  std::vector<std::string> names(count);
  for (std::int64_t i = 0; i < count; ++i) names[i] = std::to_string(i);
  return names;
}

[[noreturn]] void fail_to_match(const Schema& schema, const Shape& output, std::string_view hint) {
  fail<InputError>("the model gives {} for a sample, but the targets ({}) have the shape {}; {}",
                   output, quoted_list(schema.targets.names()), schema.targets.shape, hint);
}

TensorType match_classes(Schema& schema, const Shape& output, DType dtype) {
  const std::int64_t rank = std::ssize(output) + 1;
  if (schema.class_axis < 0) schema.class_axis += rank;
  if (schema.class_axis < 1 || schema.class_axis >= rank) {
    fail_to_match(schema, output, "the loss's 'dim' must be the axis of the classes");
  }
  Shape labels = output;
  labels.erase(schema.class_axis - 1);
  const std::int64_t count = output[schema.class_axis - 1];
  const bool has_labels = same_but_for_unit_axes(labels, schema.targets.shape);
  if (!has_labels && output != schema.targets.shape) {
    fail_to_match(schema, output, "it needs an output per class; is a flatten layer missing?");
  }
  if (schema.classes.empty()) {
    const bool has_column_per_class = !has_labels && schema.targets.variables.size() == count;
    schema.classes = has_column_per_class ? schema.targets.names() : counted_classes(count);
  }
  if (schema.classes.size() != count) {
    fail<InputError>("the model has {} outputs, but there are {} classes: {}", count,
                     schema.classes.size(), quoted_list(schema.classes));
  }
  return has_labels ? TensorType{labels, DType::int64} : TensorType{output, dtype};
}

}  // namespace

Output output_for(const nn::Loss& loss) {
  if (loss.type() == "cross_entropy") return Output::class_logits;
  if (loss.type() == "binary_cross_entropy_with_logits") return Output::binary_logits;
  return loss.type() == "binary_cross_entropy" ? Output::binary_probabilities : Output::values;
}

nn::Loss loss_for(const Schema& schema) {
  if (schema.output == Output::values) return nn::Loss::mse();
  if (schema.output == Output::class_logits)
    return nn::Loss::cross_entropy({.dim = schema.class_axis});
  return nn::make_loss(schema.output == Output::binary_logits ? "binary_cross_entropy_with_logits"
                                                              : "binary_cross_entropy");
}

bool has_named_classes(const Schema& schema) {
  return schema.targets.variables.size() == 1 &&
         schema.classes != counted_classes(std::ssize(schema.classes));
}

void encode_labels(std::vector<Column>& targets, Schema& schema) {
  for (Column& target : targets) {
    if (target.values.defined()) continue;
    if (schema.output == Output::values || targets.size() > 1) {
      fail<InputError>(
          "{} holds text, such as '{}'; only the one target of the loss \"cross_entropy\" can",
          target.origin(), *std::ranges::find_if_not(target.labels, &std::string::empty));
    }
    if (schema.classes.empty()) {
      std::set<std::string> distinct(target.labels.begin(), target.labels.end());
      distinct.erase("");
      schema.classes.assign(distinct.begin(), distinct.end());
    }
    std::map<std::string_view, double> positions;
    for (const std::string& name : schema.classes) positions.emplace(name, positions.size());
    positions.emplace("", NAN);
    std::vector<double> indices;
    for (const std::string& label : target.labels) {
      const auto found = positions.find(label);
      if (found == positions.end()) {
        fail<InputError>("{}: the model has no class '{}'; {}", target.origin(), label,
                         suggest(label, schema.classes));
      }
      indices.push_back(found->second);
    }
    target.values = tensor(indices);
  }
}

TensorType match_output(Schema& schema, const Shape& output, DType dtype) {
  if (schema.output == Output::class_logits) return match_classes(schema, output, dtype);
  if (!same_but_for_unit_axes(output, schema.targets.shape)) {
    fail_to_match(schema, output, "check the last layer's 'out', and the loss");
  }
  if (schema.output != Output::values) {
    if (schema.classes.empty()) schema.classes = counted_classes(2);
    if (schema.classes.size() != 2) {
      fail<InputError>("a binary loss takes 2 classes, but there are {}: {}", schema.classes.size(),
                       quoted_list(schema.classes));
    }
  }
  return {output, dtype};
}

void check_range(const Column& target, const Schema& schema, const nn::Loss& loss, bool is_index) {
  if (schema.output == Output::values) return;
  const double highest = is_index ? schema.classes.size() - 1 : 1;
  target.check_each([&](const Tensor& stored, std::int64_t first_sample) {
    Tensor values = stored.to(DType::float64);
    if (is_index) {
      require_numbers(values, /*whole=*/true, first_sample);
      values = where(values == ignored_label(loss), 0, values);
    }
    for (const double extreme : {min(values).item<double>(), max(values).item<double>()}) {
      if (extreme >= 0 && extreme <= highest) continue;
      fail<InputError>("{} holds {}, but {} must lie in [0, {}]", target.origin(), extreme,
                       is_index ? fmt::format("labels for {} outputs", highest + 1)
                                : fmt::format("the targets of {}", loss.type()),
                       highest);
    }
  });
}

Batch targets_for(const Schema& schema, const nn::Loss& loss, const Tensor& joined,
                  const TensorType& type, bool masks) {
  const bool has_labels = is_integer(type.dtype);
  const Tensor known =
      masks && has_labels ? where(isnan(joined), ignored_label(loss), joined) : joined;
  const Tensor targets = reshape(schema.targets.normalize(known, type.dtype),
                                 with_batch_axis(type.shape, joined.size(0)));
  if (!masks || has_labels) return {{"targets", targets}};
  const bool has_class_axis = schema.output == Output::class_logits;
  return {{"targets", targets},
          {"mask", isfinite(has_class_axis ? sum(targets, schema.class_axis) : targets)}};
}

std::function<TensorMap(const Tensor&, const Tensor&)> metrics_for(const Schema& schema,
                                                                   const nn::Loss& loss) {
  const auto share = [](const Tensor& flags) { return mean(flags.to(DType::float64)); };
  if (schema.output == Output::values) {
    return [side = schema.targets](const Tensor& prediction, const Tensor& target) {
      const auto by_channel = [&](const Tensor& values) {
        return mean(reshape(values, with_batch_axis(side.shape, target.size(0))),
                    side.other_axes());
      };
      const Tensor counted = isfinite(target);
      const Tensor errors = where(counted, prediction - target, 0).to(DType::float64);
      return TensorMap{{"squares", by_channel(square(errors))},
                       {"counted", by_channel(counted.to(DType::float64))}};
    };
  }
  if (schema.output == Output::class_logits) {
    return [=, axis = schema.class_axis, ignored = ignored_label(loss)](const Tensor& logits,
                                                                        const Tensor& target) {
      const Tensor labels = is_floating(target.dtype())
                                ? where(isfinite(sum(target, axis)), argmax(target, axis), ignored)
                                : target;
      const Tensor counted = labels != ignored;
      return TensorMap{{"right", share(logical_and(argmax(logits, axis) == labels, counted))},
                       {"counted", share(counted)}};
    };
  }
  const double threshold = schema.output == Output::binary_logits ? 0 : 0.5;
  return [=](const Tensor& prediction, const Tensor& target) {
    const Tensor agrees = logical_not(logical_xor(prediction > threshold, target > 0.5));
    const Tensor counted = isfinite(target);
    return TensorMap{{"right", share(logical_and(agrees, counted))}, {"counted", share(counted)}};
  };
}

nn::Named<double> summarize(const Schema& schema, const TensorMap& metrics) {
  if (metrics.empty()) return {};
  if (schema.output != Output::values) {
    return {{"val_accuracy", safe_divide(metrics["right"], metrics["counted"]).item<double>()}};
  }
  const Side& side = schema.targets;
  const std::vector<Tensor> squares =
      split(metrics["squares"] * square(tensor(side.scale)), side.channels());
  const std::vector<Tensor> counts = split(metrics["counted"], side.channels());
  nn::Named<double> errors;
  for (std::size_t i = 0; i < squares.size(); ++i) {
    errors.emplace_back("val_rmse." + side.variables[i].name,
                        sqrt(mean(squares[i]) / mean(counts[i])).item<double>());
  }
  return errors;
}

}  // namespace glia::job
