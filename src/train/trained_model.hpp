#pragma once

#include "train/schema.hpp"

#include <glia/archive.hpp>
#include <glia/predictor.hpp>

#include <optional>

namespace glia {

/// Empty for a file that `glia train` did not write.
std::optional<Schema> stored_schema(const Archive& archive, const std::string& path);

/// The type of the layer that the inputs reach first, looking inside containers.
std::string first_layer_type(const Config& architecture);
/// Whether a layer of this type takes integer indices.
bool takes_indices(const std::string& layer_type);
/// That of a model which starts with a linear layer.
std::optional<std::int64_t> input_width(const nn::Module& model);
/// That of the parameters, or float32 without any.
DType dtype_of_weights(const nn::Module& model);

/// Throws, naming the sample, unless every value is finite; with `whole`, also unless it is whole.
void require_numbers(const Tensor& samples, bool whole, std::int64_t first_sample = 0);

/// Runs an ONNX model without history; on a few samples at a time, if that is sure to be the same.
std::vector<Tensor> run_imported(const nn::Module& model, std::vector<Tensor> inputs);

/// What stands behind a `Predictor`.
struct detail::TrainedModel {
  explicit TrainedModel(const std::string& path, Device device = {});
  Tensor predict(const Tensor& samples) const;

  nn::Module model;
  std::optional<Schema> schema;
  /// Whether it takes indices.
  bool indexed;
};

}  // namespace glia
