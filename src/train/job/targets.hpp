#pragma once

#include "train/job/column.hpp"
#include "train/schema.hpp"

#include <glia/train.hpp>

// What the loss and the model's output make of the targets: values, or classes.
namespace glia::job {

Output output_for(const nn::Loss& loss);
/// The usual one for a model's kind of output.
nn::Loss loss_for(const Schema& schema);

/// Whether the classes came from a column of text.
bool has_named_classes(const Schema& schema);

/// Replaces text labels by their positions in `schema.classes`, which it fills if that is empty.
void encode_labels(std::vector<Column>& targets, Schema& schema);

/// How the loss takes one sample's targets, given the shape of the model's output for one sample.
/// Also names the classes. Throws if the output does not fit the targets.
TensorType match_output(Schema& schema, const Shape& output, DType dtype);

/// Throws for a label or a probability that is out of range.
void check_range(const Column& target, const Schema& schema, const nn::Loss& loss, bool is_index);

/// A batch with the joined targets as the loss takes them, which for one sample is `type`. With
/// `masks`, the loss leaves out those that are NaN.
Batch targets_for(const Schema& schema, const nn::Loss& loss, const Tensor& joined,
                  const TensorType& type, bool masks);

/// The accuracy of a classifier, and else the mean squared error of each channel.
std::function<TensorMap(const Tensor&, const Tensor&)> metrics_for(const Schema& schema,
                                                                   const nn::Loss& loss);
/// "val_accuracy", or "val_rmse.<target>" in each target's units.
nn::Named<double> summarize(const Schema& schema, const TensorMap& metrics);

}  // namespace glia::job
