#include "serve/prediction_writer.hpp"

#include <glia/ops.hpp>

#include "core/fail.hpp"
#include "io/csv_writer.hpp"
#include "io/hdf5_module.hpp"
#include "io/table_columns.hpp"

#include <algorithm>
#include <filesystem>

namespace glia::serve {
namespace {

using FileKind = io::ArrayWriter::Kind;

[[noreturn]] void fail_to_fit(const Side& side, std::string_view what) {
  fail<InputError>("the outputs {} do not fit in one {}; write them with -o OUT.h5",
                   quoted_list(names_of(side.fields)), what);
}

/// No other of a run's files has an ending that predictions may have.
bool is_history_of_run(const std::string& path) {
  std::error_code error;
  const std::filesystem::path file = std::filesystem::canonical(path, error);
  return file.filename() == "metrics.csv" &&
         exists(file.parent_path() / "model.safetensors", error);
}

/// In the shape of the target, if there is one and it lacks no axis of classes.
Tensor as_array(const PortCodec& port, const Tensor& values) {
  if (port.fields.size() > 1 || port.has_class_axis() || port.field().rows.empty()) return values;
  return shaped_as(values, port.field().shape, port.field(), port.field().name);
}

/// -1 where the probabilities are missing.
Tensor likeliest(const Tensor& probabilities, std::int64_t class_axis) {
  return where(isnan(sum(probabilities, {class_axis})), -1, argmax(probabilities, {class_axis}));
}

TensorMap named_arrays(const Side& side, const Tensors& ports) {
  TensorMap arrays;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const PortCodec& port = side.ports[i];
    if (!port.has_classes()) {
      for (std::size_t field = 0; const Tensor& values : port.separate(ports[i])) {
        arrays.set(port.field(field++).name, values);
      }
      continue;
    }
    const std::string suffix = ports.size() == 1 ? "" : '.' + port.port.name;
    const Tensor shares = as_array(port, ports[i]);
    arrays.set("class" + suffix, port.has_class_axis()
                                     ? likeliest(shares, port.port.class_axis)
                                     : likeliest(stack({1 - shares, shares}, -1), -1));
    arrays.set("probability" + suffix, shares);
  }
  return arrays;
}

/// What is classified at each place of a sample.
Names position_names(const PortCodec& port, std::int64_t count) {
  Names names;
  for (std::size_t i = 0; i < port.fields.size(); ++i) {
    const Field& field = port.field(i);
    std::ranges::move(io::numbered_names(field.name, fixed_part(field.shape).numel()),
                      std::back_inserter(names));
  }
  if (port.is_in_line() && names.size() == count) return names;
  return io::numbered_names(port.fields.size() == 1 ? port.field().name : port.port.name, count);
}

/// Some rows of a table, and its header if that is still needed.
struct CsvPart {
  void add_values(const PortCodec& port, const Tensor& joined) {
    for (std::size_t field = 0; const Tensor& values : port.separate(joined)) {
      columns.push_back({values});
      if (!header) continue;
      std::ranges::move(io::numbered_names(port.field(field++).name, sample_shape(values).numel()),
                        std::back_inserter(*header));
    }
  }

  /// The likeliest class and then each class's probability, for each position in a sample.
  void add_classes(const PortCodec& port, const Tensor& probabilities, bool is_only_port) {
    const Names classes = port.classes();
    const Tensor last = port.has_class_axis() ? move_axis(probabilities, port.port.class_axis, -1)
                                              : stack({1 - probabilities, probabilities}, -1);
    const std::int64_t count = sample_shape(last).numel() / std::ssize(classes);
    const Tensor by_position = reshape(last, {last.size(0), count, std::ssize(classes)});
    const Tensor labels = likeliest(by_position, 2);
    for (std::int64_t i = 0; i < count; ++i) {
      columns.push_back({select(labels, 1, i), classes});
      columns.push_back({select(by_position, 1, i)});
    }
    if (!header) return;
    for (const std::string& position : position_names(port, count)) {
      const std::string suffix = is_only_port && count == 1 ? "" : '.' + position;
      header->push_back("class" + suffix);
      for (const std::string& name : classes) {
        header->push_back(fmt::format("probability{}.{}", suffix, name));
      }
    }
  }

  std::optional<Names> header;
  std::vector<io::CsvColumns> columns = {};
};

}  // namespace

PredictionWriter::PredictionWriter(const Side& outputs, const PredictOptions& options)
    : side_(outputs), options_(options) {
  const std::string& out = options.out;
  if (out.empty() && !options.print) fail("predict_files: set `out` or `print`");
  if (out.empty()) return;
  if (out.ends_with(".h5") || out.ends_with(".hdf5")) {
    io::hdf5_module(out);
    kind_ = FileKind::hdf5;
  } else if (out.ends_with(".npy")) {
    if (side_.ports.size() > 1) fail_to_fit(side_, "array");
    kind_ = FileKind::npy;
  } else if (!out.ends_with(".csv")) {
    fail<InputError>("{}: predictions are written as .csv, .npy or .h5", out);
  }
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::path(out).parent_path();
  if (!folder.empty() && !is_directory(folder, error)) {
    fail<InputError>("{}: there is no folder '{}'", out, folder.string());
  }
  if (is_history_of_run(out))
    fail<InputError>("{} holds the history of a run; write the predictions elsewhere", out);
  if (!kind_) table_.emplace(out);
}

void PredictionWriter::append(const Tensors& ports, std::optional<std::int64_t> total) {
  if (!kind_) return append_csv(ports);
  const TensorMap arrays = kind_ == FileKind::hdf5
                               ? named_arrays(side_, ports)
                               : TensorMap{{"output", as_array(side_.ports[0], ports[0])}};
  if (!std::exchange(has_rows_, true)) {
    io::ArrayTypes types;
    for (const auto& [name, values] : arrays) {
      types.emplace_back(name, values.type());
      if (total) types.back().second.shape[0] = *total;
    }
    arrays_.emplace(options_.out, *kind_, std::move(types));
  }
  arrays_->append(arrays);
}

void PredictionWriter::append_csv(const Tensors& ports) {
  CsvPart part{std::exchange(has_rows_, true) ? std::nullopt : std::optional(Names())};
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].size(0) != ports[0].size(0)) fail_to_fit(side_, "table");
    const PortCodec& port = side_.ports[i];
    port.has_classes() ? part.add_classes(port, ports[i], ports.size() == 1)
                       : part.add_values(port, ports[i]);
  }
  if (part.header) text_ = io::csv_header(*part.header);
  text_ += io::csv_rows(part.columns);
  // A small run that fails prints nothing.
  constexpr std::size_t held_bytes = 1 << 20;
  if (text_.size() >= held_bytes) flush_csv();
}

void PredictionWriter::flush_csv() {
  table_ ? table_->write(text_) : options_.print(text_);
  text_.clear();
}

void PredictionWriter::commit() {
  if (arrays_) return arrays_->commit();
  flush_csv();
  if (table_) table_->commit();
}

}  // namespace glia::serve
