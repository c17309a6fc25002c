#include "train/trained_model.hpp"

#include "core/fail.hpp"
#include "io/model_archive.hpp"
#include "nn/onnx/module.hpp"
#include "train/chunks.hpp"

#include <glia/autodiff.hpp>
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
  if (architecture.type() == onnx::module_type) return onnx::likest_layer(architecture);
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

std::optional<std::int64_t> input_width(const nn::Module& model) {
  if (first_layer_type(model.config()) != "linear") return {};
  for (const auto& [path, module] : model.named_modules()) {
    if (module.type() == "linear") return module.config().get<std::int64_t>("in");
  }
  return {};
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

std::vector<Tensor> run_imported(const nn::Module& model, std::vector<Tensor> inputs) {
  const std::vector<onnx::Port> ports = onnx::inputs_of(model.config());
  std::vector<TensorType> samples;
  std::int64_t widest = 1;
  for (std::size_t i = 0; i < std::min(inputs.size(), ports.size()); ++i) {
    Tensor& x = inputs[i];
    if (!is_floating(ports[i].dtype)) {
      if (x.rank() > 0) require_numbers(x, /*whole=*/true);
      x = x.to(ports[i].dtype);
    }
    if (x.rank() == 0 || inputs[0].rank() == 0 || x.size(0) != inputs[0].size(0)) continue;
    samples.push_back({io::sample_shape(x), x.dtype(), model.device()});
    widest = std::max(widest, samples.back().shape.numel());
  }
  const NoGrad no_history;
  const auto run = [&](const io::Run* part) {
    std::vector<Tensor> given;
    given.reserve(inputs.size());
    for (const Tensor& x : inputs) {
      given.push_back(
          (part != nullptr ? slice(x, 0, part->first, part->end()) : x).to(model.device()));
    }
    Batch outputs;
    for (const Tensor& y : model.call(given)) {
      outputs.set(std::to_string(outputs.size()), inputs.empty() ? y : y.to(inputs[0].device()));
    }
    return outputs;
  };
  constexpr std::int64_t elements_per_pass = 1 << 21;
  const std::int64_t rows =
      std::clamp<std::int64_t>(elements_per_pass / widest, 1, samples_per_pass);
  const bool is_cut = !samples.empty() && samples.size() == inputs.size() &&
                      inputs[0].size(0) > rows && !is_tracing() &&
                      inputs[0].device() == Device::cpu() && onnx::takes_samples(model, samples);
  std::vector<Tensor> outputs;
  for (const auto& [number, y] :
       is_cut ? make_in_chunks(inputs[0].size(0), rows,
                               [&](const io::Run& part) { return run(&part); })
              : run(nullptr)) {
    outputs.push_back(y);
  }
  return outputs;
}

detail::TrainedModel::TrainedModel(const std::string& path, Device device) {
  const Archive archive = io::read_model_archive(path);
  model = io::restore_model(archive, path);
  model.to(device);
  schema = stored_schema(archive, path);
  indexed = takes_indices(first_layer_type(model.config()));
}

Tensor detail::TrainedModel::predict(const Tensor& samples) const {
  // The normalisation is in float64, which the CPU is good at.
  if (schema && samples.device() != Device::cpu()) {
    return predict(samples.to(Device::cpu())).to(samples.device());
  }
  if (indexed) require_numbers(samples, /*whole=*/true);
  if (!schema && onnx::is_imported(model)) {
    const std::vector<Tensor> outputs = run_imported(model, {samples});
    if (outputs.size() == 1) return outputs[0];
    fail<InputError>("the model has {} outputs; get them from `model().call`", outputs.size());
  }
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
