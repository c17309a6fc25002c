#pragma once

#include <glia/job.hpp>

#include "job/column.hpp"
#include "signature/codec.hpp"

// Labels, and the scores of a supervised model.
namespace glia::job {

/// Replaces a column's text by positions among the field's classes. A field that is new gets its
/// classes from the text.
void encode_labels(Column& target, Field& field, const io::Runs& chosen);

/// Throws if a part has no value of one of a port's targets, and notes each class that training
/// lacks. The batches have that target as "values".
void check_parts(const PortCodec& port, const Column& target, const DataSplit& parts, Names& notes);

/// Gives the task the accuracy of each output with classes, and the root mean square error of each
/// other target in its own units.
void add_metrics(TaskSetup& setup, const std::shared_ptr<const Codec>& codec);

}  // namespace glia::job
