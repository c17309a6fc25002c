#include "onnx/export/export.hpp"

#include "commands.hpp"
#include "data/chunks.hpp"
#include "io/config_json.hpp"
#include "io/model_archive.hpp"
#include "onnx/export/writer.hpp"
#include "onnx/module.hpp"
#include "train/trained_model.hpp"

#include <glia/compile.hpp>

namespace glia::cli {
namespace {

Shape shape_without_schema(const nn::Module& model, const ExportArguments& arguments) {
  if (!arguments.shape.empty()) return arguments.shape;
  if (onnx::is_imported(model)) {
    const std::vector<onnx::Port> ports = onnx::inputs_of(model.config());
    if (ports.size() == 1 && ports[0].has_fixed_samples()) return io::sample_shape(ports[0].shape);
  }
  if (const std::optional<std::int64_t> width = input_width(model)) return {*width};
  fail<InputError>("{}: the file does not say what shape a sample has; give it with --shape",
                   arguments.model);
}

/// The names and ranges for the exported model, which takes and gives the user's own units.
Schema in_own_units(Schema schema, const Shape& output, DType dtype) {
  if (schema.output != Output::values) {
    const Shape shape = output.empty() ? Shape{1} : output;
    const std::vector<double> zeros(shape[0], 0), ones(shape[0], 1);
    schema.targets = {.variables = {{"probability", output}},
                      .shape = shape,
                      .shift = zeros,
                      .scale = ones,
                      .min = zeros,
                      .max = ones};
    schema.output = Output::values;
  }
  for (Side* side : {&schema.inputs, &schema.targets}) {
    std::ranges::fill(side->shift, 0);
    std::ranges::fill(side->scale, 1);
    for (Variable& variable : side->variables) variable.normalization = Normalization::none;
  }
  schema.input_dtype = dtype;
  schema.fills_gaps = schema.masks_inputs;
  return schema;
}

}  // namespace

void run_export(const ExportArguments& arguments) {
  if (!arguments.out.ends_with(".onnx"))
    fail<InputError>("{}: the name must end in .onnx", arguments.out);
  const detail::TrainedModel trained(arguments.model);
  const nn::Module& model = trained.model;
  const std::optional<Schema>& schema = trained.schema;
  if (schema && !arguments.shape.empty() && Shape(arguments.shape) != schema->inputs.shape) {
    fail<InputError>("--shape: the model takes samples of shape {}", schema->inputs.shape);
  }
  if (onnx::is_imported(model) && model.config().contains("batch")) {
    fail<InputError>(
        "{}: this model came from an ONNX file of a fixed batch size; start from one with a "
        "dynamic batch",
        arguments.model);
  }
  const DType real =
                  arguments.float64 ? DType::float64 : onnx::written_dtype(dtype_of_weights(model)),
              dtype = trained.indexed ? DType::int64 : real;
  const Shape sample = schema ? schema->inputs.shape : shape_without_schema(model, arguments);
  const TensorMap examples{{"input", placeholder({with_batch_axis(sample, 2), dtype})}};
  const auto predict = [&](const TensorMap& inputs) -> TensorMap {
    const Tensor& x = inputs["input"];
    if (!schema)
      return {{"output", model(trained.indexed ? x : x.to(dtype_of_weights(model))).to(real)}};
    return {{"output", schema->interpret(model(schema->normalize_inputs(x))).to(real)}};
  };
  onnx::Notes notes;
  if (schema) {
    const Shape output = io::sample_shape(compile(predict).build(examples).outputs[0].shape);
    notes.emplace(io::schema_key, io::to_json(in_own_units(*schema, output, dtype).to_config()));
  }
  onnx::write_model(predict, examples, arguments.out, {{{"input", {"batch"}}}},
                    model.named_parameters(), notes);
}

}  // namespace glia::cli
