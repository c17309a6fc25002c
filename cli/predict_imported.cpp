#include "predict_imported.hpp"

#include <glia/ops/shaping.hpp>

#include "io/array_file.hpp"
#include "io/blame.hpp"
#include "nn/onnx/module.hpp"
#include "train/chunks.hpp"
#include "train/trained_model.hpp"

#include <cstdio>

namespace glia::cli {
namespace {

Tensor read_whole_file(const io::ArrayFile& file, const std::string& name) {
  const Table* table = file.table();
  if (table == nullptr)
    return file.read_whole(file.find(file.data_names().size() == 1 ? "" : name));
  std::vector<Tensor> columns;
  for (const std::string& column : table->names()) columns.push_back(table->numbers(column));
  return stack(columns, 1);
}

/// Rows may be flat, and a single sample may lack the first axis.
Tensor shaped_for(const onnx::Port& port, const Tensor& x) {
  if (port.takes(x.shape())) return x;
  if (port.takes(with_batch_axis(x.shape(), 1))) return unsqueeze(x, 0);
  if ((x.rank() == 1 || x.rank() == 2) && port.has_fixed_samples()) {
    const Shape shape = with_batch_axis(io::sample_shape(port.shape), x.size(0));
    if (shape.numel() == x.numel() && port.takes(shape)) return reshape(x, shape);
  }
  fail("the model's '{}' takes {}, not {}", port.name, port.describe_shape(), x.shape());
}

Tensor read_input(const onnx::Port& port, const std::string& path, const TableOptions& table,
                  bool is_shared) {
  return io::blaming(path, [&] {
    const auto file = io::open_array_file(path, table);
    const Tensor x =
        is_shared ? file->read_whole(file->find(port.name)) : read_whole_file(*file, port.name);
    require_numbers(unsqueeze(x, -1), /*whole=*/!is_floating(port.dtype));
    return shaped_for(port, x);
  });
}

}  // namespace

TensorMap predict_imported(const nn::Module& model, const PredictArguments& arguments) {
  const std::vector<onnx::Port> ports = onnx::inputs_of(model.config());
  const std::vector<std::string>& paths = arguments.inputs;
  const bool is_shared = paths.size() < ports.size();
  if (ports.size() != 1 && paths.size() != 1 && paths.size() != ports.size()) {
    fail<InputError>("the model has {} inputs; give a file for each, or one that names them",
                     ports.size());
  }
  if (model.config().get<std::int64_t>("batch", 0) == 1) {
    std::fputs("glia: the model's first axis has size 1, so it runs on each row by itself\n",
               stderr);
  }
  std::vector<std::vector<Tensor>> runs;
  for (std::size_t run = 0; run < (ports.size() == 1 ? paths.size() : 1); ++run) {
    std::vector<Tensor> inputs(ports.size());
    for (std::size_t i = 0; i < ports.size(); ++i) {
      inputs[i] = read_input(ports[i], paths[is_shared ? 0 : run + i], arguments.table, is_shared);
    }
    runs.push_back(run_imported(model, inputs));
  }
  const std::vector<onnx::Port> results = onnx::outputs_of(model.config());
  TensorMap outputs;
  for (std::size_t i = 0; i < results.size(); ++i) {
    std::vector<Tensor> parts(runs.size());
    std::ranges::transform(runs, parts.begin(), [&](const auto& run) {
      return run[i].rank() == 0 ? unsqueeze(run[i], 0) : run[i];
    });
    outputs.set(results[i].name, concat(parts));
  }
  return outputs;
}

}  // namespace glia::cli
