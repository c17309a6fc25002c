#include "train/trained_model.hpp"

#include "core/fail.hpp"
#include "io/model_archive.hpp"
#include "train/chunks.hpp"

#include <glia/ops.hpp>
#include <glia/train.hpp>

namespace glia {
namespace {

constexpr std::int64_t samples_per_pass = 256;

/// `samples` in the joined shape. They may lack axes of size 1, or be flat.
Tensor as_joined(const Side& inputs, const Tensor& samples) {
  if (samples.rank() > 0) {
    const Shape sample = io::sample_shape(samples);
    if (same_but_for_unit_axes(sample, inputs.shape) || sample == Shape{inputs.shape.numel()}) {
      return reshape(samples, with_batch_axis(inputs.shape, samples.size(0)));
    }
  }
  fail<InputError>("the model takes samples of shape {} along the first axis, but got {}",
                   inputs.shape, samples.shape());
}

}  // namespace

std::optional<Schema> stored_schema(const Archive& archive, const std::string& path) {
  if (archive.find_text(io::schema_key) == nullptr) return {};
  return Schema::from_config(io::stored_config(archive, io::schema_key, path));
}

std::string first_layer_type(const Config& architecture) {
  const Config* layers = architecture.find("layers");
  if (layers == nullptr) return architecture.type();
  for (const Config& layer : layers->items()) {
    std::string type = first_layer_type(layer);
    if (type != "dropout" && type != "identity") return type;
  }
  return "identity";
}

bool takes_indices(const std::string& layer_type) {
  return layer_type == "embedding" || layer_type == "gpt2";
}

DType dtype_of_weights(const nn::Module& model) {
  const std::vector<Parameter> parameters = model.parameters();
  return parameters.empty() ? DType::float32 : parameters[0].dtype();
}

void require_numbers(const Tensor& samples, bool whole, std::int64_t first_sample) {
  if (!is_floating(samples.dtype()) || samples.numel() == 0) return;
  const Tensor values = flatten(samples);
  Tensor valid = isfinite(values);
  if (whole) valid = logical_and(valid, values == round(values));
  if (min(valid).item<bool>()) return;
  const auto position = argmin(valid.to(DType::int32)).item<std::int64_t>();
  fail<InputError>("sample {} (counting from 0) holds {}, which is not a {} number",
                   first_sample + position / io::sample_shape(samples).numel(),
                   values[position].item<double>(), whole ? "whole" : "finite");
}

detail::TrainedModel::TrainedModel(const std::string& path, Device device) {
  const Archive archive = io::read_model_archive(path);
  model = io::restore_model(archive, path);
  model.to(device);
  schema = stored_schema(archive, path);
}

Tensor detail::TrainedModel::predict(const Tensor& samples) const {
  // The normalisation is in float64, which the CPU is good at.
  if (schema && samples.device() != Device::cpu()) {
    return predict(samples.to(Device::cpu())).to(samples.device());
  }
  const bool indexed = takes_indices(first_layer_type(model.config()));
  if (indexed) require_numbers(samples, /*whole=*/true);
  if (!schema)
    return glia::predict(model, samples.to(indexed ? DType::int64 : dtype_of_weights(model)));
  return map_chunks(as_joined(schema->inputs, samples), samples_per_pass, [&](const Tensor& chunk) {
    return schema->interpret(glia::predict(model, schema->normalize_inputs(chunk)));
  });
}

Predictor::Predictor(const std::string& path, Device device)
    : trained_(std::make_shared<const detail::TrainedModel>(path, device)) {}

Tensor Predictor::operator()(const Tensor& samples) const { return trained_->predict(samples); }

Tensor Predictor::in_range(const Tensor& samples) const {
  if (!trained_->schema) fail<InputError>("in_range: this model file holds no training ranges");
  const Side& inputs = trained_->schema->inputs;
  const auto limit = [&](const std::vector<double>& values) {
    return inputs.per_channel(values).to(samples.device());
  };
  return lies_within(as_joined(inputs, samples), limit(inputs.min), limit(inputs.max));
}

const nn::Module& Predictor::model() const { return trained_->model; }

std::vector<std::string> Predictor::input_names() const {
  return trained_->schema.value_or(Schema()).inputs.names();
}
std::vector<std::string> Predictor::target_names() const {
  return trained_->schema.value_or(Schema()).targets.names();
}
std::vector<std::string> Predictor::classes() const {
  return trained_->schema.value_or(Schema()).classes;
}

}  // namespace glia
