#include "commands.hpp"
#include "core/output_file.hpp"
#include "data/chunks.hpp"
#include "data/sample_array.hpp"
#include "io/blame.hpp"
#include "io/csv_writer.hpp"
#include "io/formats.hpp"
#include "io/hdf5_module.hpp"
#include "onnx/module.hpp"
#include "predict_imported.hpp"
#include "train/trained_model.hpp"

#include <glia/ops.hpp>

#include <filesystem>

namespace glia::cli {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

Names column_names(const Variable& variable) {
  return io::numbered_names(variable.name, variable.shape.numel());
}

Names column_names(const Side& side) {
  Names all;
  for (const Variable& variable : side.variables) {
    for (std::string& name : column_names(variable)) all.push_back(std::move(name));
  }
  return all;
}

Tensor read_columns(const Table& table, std::span<const std::string> names) {
  std::vector<Tensor> columns;
  for (const std::string& name : names) columns.push_back(table.numbers(name));
  return stack(columns, 1);
}

/// By name where the table and the model both have names, and else by position.
Tensor from_table(const Table& table, const Side& inputs, const std::string& path) {
  Names names = column_names(inputs);
  const bool has_all = std::ranges::all_of(names, [&](auto& name) { return table.contains(name); });
  if (!table.has_header() || (!inputs.named && !has_all)) {
    if (table.names().size() == names.size()) {
      names = table.names();
    } else if (!has_all) {
      fail<InputError>("{}: the table has {} columns, but the model takes {}: {}", path,
                       table.names().size(), names.size(), quoted_list(names));
    }
  }
  std::vector<Tensor> variables;
  std::span<const std::string> rest = names;
  for (const Variable& variable : inputs.variables) {
    variables.push_back(read_columns(table, rest.first(variable.shape.numel())));
    rest = rest.subspan(variable.shape.numel());
  }
  return inputs.join(variables);
}

Tensor from_variables(const std::vector<Tensor>& arrays, const Side& inputs) {
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const Variable& variable = inputs.variables[i];
    const Shape expected = with_batch_axis(variable.shape, arrays[0].size(0));
    if (!same_but_for_unit_axes(arrays[i].shape(), expected) || arrays[i].size(0) != expected[0]) {
      fail<InputError>("the input '{}' has the shape {}, where the model takes {}", variable.name,
                       arrays[i].shape(), expected);
    }
  }
  return inputs.join(arrays);
}

/// With its samples first. They are found as in the model's training data, unless the array lacks
/// the rank or the named dimensions for that.
Tensor read_variable(const io::FileSet& files, const std::string& wanted,
                     const Variable& variable) {
  const std::string name = files.find(wanted);
  const std::string in_file = files.find_in(files.first(), name);
  const io::ArrayInfo array = files.first().info(in_file);
  const Names& dims = variable.sample_dims;
  const auto is_number = [](const std::string& dimension) {
    return dimension.find_first_not_of("-0123456789") == std::string::npos;
  };
  const bool has_rank =
      array.shape.size() == std::max<std::size_t>(dims.size(), 1) + variable.shape.size();
  const bool has_names = !std::ranges::all_of(array.dimensions, &std::string::empty);
  if (std::ranges::all_of(dims, is_number) ? !has_rank || array.shape.empty() : !has_names) {
    return files.first().read_whole(in_file);
  }
  const io::SampleArray samples(files, name, dims);
  io::require_same_order(files.first().origin(in_file), samples.dimensions(), "the model",
                         variable.dimensions);
  return samples.read({0, samples.shape()[0]});
}

Tensor from_arrays(const io::FileSet& file, const Side& inputs) {
  if (file.data_names().size() == 1) {
    const bool is_whole = inputs.variables.size() == 1;
    const Tensor array = read_variable(file, "", is_whole ? inputs.variables[0] : Variable());
    const bool is_one_sample = array.numel() == inputs.shape.numel() &&
                               same_but_for_unit_axes(array.shape(), inputs.shape);
    return is_one_sample ? reshape(array, with_batch_axis(inputs.shape, 1)) : array;
  }
  std::vector<Tensor> variables;
  for (const Variable& each : inputs.variables)
    variables.push_back(read_variable(file, each.name, each));
  return from_variables(variables, inputs);
}

Tensor read_samples(const io::FileSet& file, const std::optional<Schema>& schema) {
  if (const Table* table = file.first().table()) {
    return schema ? from_table(*table, schema->inputs, file.pattern())
                  : read_columns(*table, table->names());
  }
  return schema ? from_arrays(file, schema->inputs)
                : file.first().read_whole(file.first().find(""));
}

/// A model of several array variables may get a file for each, in their order.
bool has_file_per_variable(const io::FileSet& first, std::size_t files,
                           const std::optional<Schema>& schema) {
  if (!schema || files < 2 || files != schema->inputs.variables.size()) return false;
  if (first.first().table() != nullptr || first.data_names().size() != 1) return false;
  const Tensor array = read_variable(first, "", schema->inputs.variables[0]);
  return array.rank() > 0 && io::sample_shape(array).numel() != schema->inputs.shape.numel();
}

void require_complete(const Tensor& samples, const Side& inputs) {
  if (samples.rank() == 0 || io::sample_shape(samples) != inputs.shape) return;
  if (!is_floating(samples.dtype()) || samples.numel() == 0) return;
  const std::vector<Tensor> gaps = inputs.separate(isnan(samples));
  for (std::size_t i = 0; i < gaps.size(); ++i) {
    if (!max(gaps[i]).item<bool>()) continue;
    const auto first = argmax(flatten(gaps[i]).to(DType::int32)).item<std::int64_t>();
    fail<InputError>(
        "sample {} (counting from 0) holds nan or a fill value in '{}', which only a model trained "
        "with missing = \"mask\" takes",
        first / inputs.variables[i].shape.numel(), inputs.variables[i].name);
  }
}

Tensor predict_files(const detail::TrainedModel& trained, const PredictArguments& arguments) {
  const std::optional<Schema>& schema = trained.schema;
  TableOptions options = arguments.table;
  options.allow_missing = schema && schema->masks_inputs && is_floating(schema->input_dtype);
  const auto open = [&](const std::string& path) { return io::FileSet(path, {path}, options); };
  const auto predict_checked = [&](const Tensor& samples) {
    const bool may_lack = options.allow_missing && is_floating(samples.dtype());
    if (schema && !may_lack) require_complete(samples, schema->inputs);
    require_numbers(may_lack ? where(isnan(samples), 0, samples) : samples, /*whole=*/false);
    return trained.predict(samples);
  };
  const Names& paths = arguments.inputs;
  const io::FileSet first = open(paths[0]);
  const bool has_each_variable = has_file_per_variable(first, paths.size(), schema);
  std::vector<Tensor> parts;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const io::FileSet file = i == 0 ? first : open(paths[i]);
    parts.push_back(io::blaming(paths[i], [&] {
      return has_each_variable ? read_variable(file, "", schema->inputs.variables[i])
                               : predict_checked(read_samples(file, schema));
    }));
  }
  return has_each_variable ? predict_checked(from_variables(parts, schema->inputs)) : concat(parts);
}

/// The likeliest class and then each class's probability, for each of a sample's `positions`.
void add_classes(io::CsvWriter& csv, const Tensor& probabilities, const Names& positions,
                 const Names& classes) {
  const Tensor by_position =
      reshape(probabilities, {probabilities.size(0), std::ssize(positions), std::ssize(classes)});
  for (std::size_t position = 0; position < positions.size(); ++position) {
    const std::string suffix = positions.size() == 1 ? "" : '.' + positions[position];
    const Tensor shares = select(by_position, 1, position);
    Names likeliest;
    for (const auto index : argmax(shares, 1).to_vector<std::int64_t>()) {
      likeliest.push_back(classes[index]);
    }
    csv.add_text("class" + suffix, std::move(likeliest));
    Names headings;
    for (const std::string& name : classes)
      headings.push_back(fmt::format("probability{}.{}", suffix, name));
    csv.add_numbers(headings, shares);
  }
}

std::string to_csv(const Tensor& outputs, const std::optional<Schema>& schema) {
  io::CsvWriter csv;
  const std::int64_t width = io::sample_shape(outputs).numel();
  if (!schema) {
    csv.add_numbers(io::numbered_names("output", width), outputs);
  } else if (schema->output == Output::values) {
    const std::vector<Tensor> targets = schema->targets.separate(outputs);
    for (std::size_t i = 0; i < targets.size(); ++i) {
      csv.add_numbers(column_names(schema->targets.variables[i]), targets[i]);
    }
  } else if (schema->output == Output::class_logits) {
    const std::int64_t positions = width / outputs.size(schema->class_axis);
    add_classes(csv, move_axis(outputs, schema->class_axis, -1),
                io::numbered_names(schema->targets.variables[0].name, positions), schema->classes);
  } else {
    add_classes(csv, stack({1 - outputs, outputs}, -1), column_names(schema->targets),
                schema->classes);
  }
  return csv.text();
}

TensorMap to_arrays(const Tensor& outputs, const std::optional<Schema>& schema) {
  if (!schema) return {{"output", outputs}};
  if (schema->output == Output::class_logits) {
    return {{"class", argmax(outputs, schema->class_axis)}, {"probability", outputs}};
  }
  if (schema->output != Output::values) {
    return {{"class", (outputs > 0.5).to(DType::int64)}, {"probability", outputs}};
  }
  const std::vector<Tensor> targets = schema->targets.separate(outputs);
  TensorMap arrays;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    arrays.set(schema->targets.variables[i].name, targets[i]);
  }
  return arrays;
}

bool is_hdf5_path(const std::string& path) {
  return path.ends_with(".h5") || path.ends_with(".hdf5");
}

void write_named(const TensorMap& outputs, const std::string& out) {
  if (is_hdf5_path(out)) return write_hdf5(out, outputs);
  const Tensor& first = outputs.begin()->second;
  const bool is_npy = out.ends_with(".npy");
  for (const auto& [name, values] : outputs) {
    if (is_npy ? outputs.size() == 1 : values.size(0) == first.size(0)) continue;
    fail<InputError>("the outputs {} do not fit in one {}; write them with -o OUT.h5",
                     quoted_list(outputs.names()), is_npy ? "array" : "table");
  }
  if (is_npy) return write_npy(out, first);
  io::CsvWriter csv;
  for (const auto& [name, values] : outputs)
    csv.add_numbers(io::numbered_names(name, io::sample_shape(values).numel()), values);
  out.empty() ? print_result(csv.text()) : io::write_file(out, {csv.text()});
}

void check_output_path(const PredictArguments& arguments) {
  const std::string& out = arguments.out;
  if (is_hdf5_path(out)) {
    io::hdf5_module(out);
  } else if (!out.ends_with(".csv") && !out.ends_with(".npy")) {
    fail<InputError>("{}: predictions are written as .csv, .npy or .h5", out);
  }
  std::error_code error;
  const fs::path folder = fs::path(out).parent_path();
  if (!folder.empty() && !fs::is_directory(folder, error)) {
    fail<InputError>("{}: there is no folder '{}'", out, folder.string());
  }
  for (const std::string& input : arguments.inputs) {
    if (fs::equivalent(input, out, error)) fail<InputError>("{} is also an input", out);
  }
}

}  // namespace

void run_predict(PredictArguments arguments) {
  for (const std::string& input : std::exchange(arguments.inputs, {})) {
    const bool is_pattern = input.find_first_of("*?[") != std::string::npos;
    for (const std::string& path : is_pattern ? io::matching_files(input) : Names{input}) {
      arguments.inputs.push_back(path);
    }
  }
  if (!arguments.out.empty()) check_output_path(arguments);
  const detail::TrainedModel trained(arguments.model, device_named(arguments.device));
  if (!trained.schema && onnx::is_imported(trained.model)) {
    return write_named(predict_imported(trained.model, arguments), arguments.out);
  }
  const Tensor outputs = predict_files(trained, arguments);
  if (arguments.out.empty()) {
    print_result(to_csv(outputs, trained.schema));
  } else if (arguments.out.ends_with(".npy")) {
    write_npy(arguments.out, outputs);
  } else if (is_hdf5_path(arguments.out)) {
    write_hdf5(arguments.out, to_arrays(outputs, trained.schema));
  } else {
    io::write_file(arguments.out, {to_csv(outputs, trained.schema)});
  }
}

}  // namespace glia::cli
