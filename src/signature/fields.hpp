#pragma once

#include <glia/signature.hpp>

#include <span>

// Fields, and the shapes of their samples.
namespace glia {

using Field = Signature::Field;
using Port = Signature::Port;
using Kind = Signature::Kind;
using Meaning = Signature::Meaning;
using Missing = Signature::Missing;
using Normalization = Signature::Normalization;
using Statistic = Signature::Statistic;
using Names = std::vector<std::string>;

// In the order of the enumerators.
const Names& normalization_names();
const Names& missing_names();

Names names_of(std::span<const Field> fields);
/// The outputs that data hold, without the spreads and quantiles that follow them.
std::span<const Field> targets_of(const Signature& signature);
Config text_list(const Names& texts);
Names texts_of(const Config& list);
/// `stem` for the first of a list, and then "stem_1", "stem_2" and so on.
std::string numbered(std::string_view stem, std::size_t position);
/// "0", "1" and so on, for classes that have no names.
Names counted_classes(std::int64_t count);

/// The target that an output predicts, or of which it is a spread or a quantile.
inline const std::string& target_name(const Field& output) {
  return output.statistic == Statistic::value ? output.name : output.target;
}

inline Shape sample_shape(const Shape& samples) { return samples.range(1, samples.size()); }
inline Shape sample_shape(const Tensor& samples) { return sample_shape(samples.shape()); }
Shape with_batch_axis(Shape sample, std::int64_t samples);

bool is_fixed(const Shape& shape);
/// The shape with each dynamic size replaced by 1.
Shape fixed_part(Shape shape);
/// The size of an axis, or one that the network is likely to take if it is dynamic.
std::int64_t typical_size(const Field& field, std::size_t axis);
Shape without_unit_axes(const Shape& shape);
/// The shape of a field's statistics, which broadcasts over a sample.
Shape statistics_shape(const Field& field);

/// Whether its first axis runs over the times of a rollout's history.
inline bool has_history_axis(const Field& field) {
  return !field.axes.empty() && field.axes[0].name == "history";
}
/// Whether it is to be normalised, and has no shift or scale yet.
inline bool is_unfitted(const Field& field) {
  return field.normalize != Normalization::none && field.shift.empty();
}
inline bool is_on_logits(Meaning meaning) {
  return meaning == Meaning::logits || meaning == Meaning::binary_logits;
}
/// Whether its shift or its scale changes anything.
bool transforms(const Field& field);
/// Whether the shift and the scale are those of a logarithm, a power or an increment.
bool is_mapped(const Field& field);
/// The error that the loss counts as 1, in the field's own units. Empty if that is 1.
std::vector<double> raw_error_scale(const Field& field, bool is_built_in);

/// The positions among its statistics at which training had no value.
std::vector<std::size_t> unseen_positions(const Field& field);
/// Whether a loss measures how far a prediction is from its target.
bool is_distance(const Config& loss);
/// Whether float32 would resolve less than a 500th of the field's spread, or run out of range.
bool needs_float64(const Field& field);

/// `wanted` with the sizes that `found` gives its dynamic axes. Empty unless the two differ only
/// in axes of size 1, or `found` is flat and that is allowed.
std::optional<Shape> conform(const Shape& found, const Shape& wanted, bool may_be_flat = true);

struct InvalidValue {
  /// Among all elements.
  std::int64_t position;
  double value;
  /// The end of a sentence: "which is not a finite number".
  std::string reason;
};
/// A value that the field cannot hold. NaN is one unless `may_be_missing`. `samples` may be flat.
std::optional<InvalidValue> find_invalid(const Field& field, const Tensor& samples,
                                         bool may_be_missing);
/// Throws for one, and names its sample.
void require_valid(const Field& field, const Tensor& samples, bool may_be_missing,
                   std::int64_t first_sample = 0);
/// The label that the field's loss leaves out.
std::int64_t ignored_label(const Field& field);

}  // namespace glia
