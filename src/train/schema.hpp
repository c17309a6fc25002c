#pragma once

#include <glia/config.hpp>
#include <glia/tensor.hpp>

#include <string>
#include <vector>

namespace glia {

enum class Normalization : std::uint8_t { standard, minmax, none };
const std::vector<std::string>& normalization_names();

/// A column or an array of the user's data.
struct Variable {
  std::string name;
  /// Of one sample, as the user's file has it.
  Shape shape;
  Normalization normalization = Normalization::none;
  /// Where the training files had the samples, unless that was along the first axis.
  std::vector<std::string> sample_dims = {};
  /// What they called the axes of a sample, if anything.
  std::vector<std::string> dimensions = {};
};

/// A model's inputs, or its targets: variables joined along one axis, whose entries are called
/// channels. Tensors have the samples along their first axis.
struct Side {
  std::vector<Variable> variables;
  /// Whether the names come from a table's header, rather than from positions or file names.
  bool named = false;
  /// Of one joined sample, and the axis of the channels in it.
  Shape shape;
  std::int64_t axis = 0;
  /// One for each channel. The model sees `(x - shift) / scale`; training had x from `min` to
  /// `max`.
  std::vector<double> shift, scale, min, max;

  std::vector<std::string> names() const;
  /// The number of channels that each variable takes.
  Shape channels() const;
  /// One value per channel as a float64 tensor that broadcasts over joined samples.
  Tensor per_channel(const std::vector<double>& values) const;
  /// All axes of joined samples but that of the channels.
  Axes other_axes() const;

  Tensor join(const std::vector<Tensor>& values) const;
  std::vector<Tensor> separate(const Tensor& joined) const;
  /// These work in float64, so that a large offset costs no precision.
  Tensor normalize(const Tensor& joined, DType dtype) const;
  Tensor denormalize(const Tensor& normalized) const;
};

/// For each of the joined samples, whether all its channels lie within these `per_channel` limits.
Tensor lies_within(const Tensor& joined, const Tensor& least, const Tensor& most);

/// What the model's outputs mean.
enum class Output : std::uint8_t { values, class_logits, binary_logits, binary_probabilities };

/// How the user's data map to a model's tensors and back. A model file holds it.
struct Schema {
  static Schema from_config(const Config& config);
  Config to_config() const;
  /// From joined inputs to what the model takes.
  Tensor normalize_inputs(const Tensor& joined) const;
  /// From what it gives to the joined targets, or to probabilities.
  Tensor interpret(const Tensor& model_output) const;

  Side inputs;
  Side targets;
  /// What the model takes: int64 for indices, else the dtype of its weights.
  DType input_dtype = DType::float32;
  Output output = Output::values;
  std::vector<std::string> classes;
  /// For class logits, counting the batch axis.
  std::int64_t class_axis = 1;
  /// Whether the model has learnt to take 0, after normalisation, for a missing input.
  bool masks_inputs = false;
  /// Whether it puts in that 0 by itself, as an exported one does.
  bool fills_gaps = false;
};

/// Whether the shapes differ at most in axes of size 1.
bool same_but_for_unit_axes(const Shape& a, const Shape& b);

Config text_list(const std::vector<std::string>& texts);

}  // namespace glia
