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

/// What follows "class" and "probability" in their names.
std::string class_suffix(const Side& side, const PortCodec& port) {
  return side.ports.size() == 1 ? "" : '.' + port.port.name;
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
    const std::string suffix = class_suffix(side, port);
    const Tensor shares = as_array(port, ports[i]);
    arrays.set("class" + suffix, port.has_class_axis()
                                     ? likeliest(shares, port.port.class_axis)
                                     : likeliest(stack({1 - shares, shares}, -1), -1));
    arrays.set("probability" + suffix, shares);
  }
  return arrays;
}

/// The CF conventions list the classes as words.
Config flag_attributes(const Names& classes) {
  Config values = Config::list();
  Names words;
  for (std::string word : classes) {
    std::ranges::replace_if(
        word, [](unsigned char letter) { return letter <= ' '; }, '_');
    values.push_back(words.size());
    words.push_back(word.empty() ? std::to_string(words.size()) : word);
  }
  return {{"flag_values", values},
          {"flag_meanings", fmt::to_string(fmt::join(words, " "))},
          {"_FillValue", -1}};
}

/// The likeliest class has the axes of its target, and the probabilities have the classes' too.
std::vector<NetcdfOutput::Array> described_classes(const PortCodec& port, const std::string& suffix,
                                                   const TensorMap& arrays) {
  const Field& target = port.field();
  const Names classes = port.classes();
  const std::int64_t class_axis = port.port.class_axis - 1;
  const Tensor &labels = arrays["class" + suffix], &shares = arrays["probability" + suffix];
  Field field{.name = "class" + suffix,
              .shape = target.shape,
              .axes = target.axes,
              .target = target.name,
              .rows = target.rows};
  field.axes.resize(field.shape.size());
  if (port.has_class_axis() && field.shape.size() == labels.rank() && port.fields.size() == 1) {
    field.shape.erase(class_axis);
    field.axes.erase(field.axes.begin() + class_axis);
  }
  if (port.fields.size() > 1 || field.shape.size() + 1 != labels.rank()) {
    field.shape = sample_shape(labels);
    field.axes.assign(field.shape.size(), {});
    if (port.fields.size() > 1 && field.shape == Shape{std::ssize(port.fields)})
      field.axes = {{.name = "target" + suffix, .labels = port.port.fields}};
  }
  const NetcdfOutput::Array likeliest_class{
      field, {labels.shape(), DType::int32}, flag_attributes(classes)};
  field.name = "probability" + suffix;
  if (!port.has_class_axis())
    return {likeliest_class,
            {field, shares.type(), {{"long_name", "probability of " + classes.back()}}}};
  for (std::size_t i = 0; i < field.axes.size(); ++i) {
    if (field.axes[i].name.empty()) field.axes[i].name = unnamed_axis(field, i);
  }
  field.shape.insert(class_axis, std::ssize(classes));
  field.axes.insert(field.axes.begin() + class_axis,
                    {.name = "class_name" + suffix, .labels = classes});
  return {likeliest_class, {field, shares.type()}};
}

/// Those of `named_arrays`.
std::vector<NetcdfOutput::Array> described_arrays(const Side& side, const TensorMap& arrays) {
  std::vector<NetcdfOutput::Array> all;
  for (const PortCodec& port : side.ports) {
    if (port.has_classes()) {
      std::ranges::move(described_classes(port, class_suffix(side, port), arrays),
                        std::back_inserter(all));
      continue;
    }
    for (std::size_t i = 0; i < port.fields.size(); ++i)
      all.push_back({port.field(i), arrays[port.field(i).name].type()});
  }
  return all;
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

void require_output_place(const PredictOptions& options) {
  const std::string& out = options.out;
  if (out.empty() && !options.print) fail("predict_files: set `out` or `print`");
  if (out.empty()) return;
  if (is_hdf5_path(out) || is_netcdf_path(out)) {
    io::hdf5_module(out);
  } else if (!out.ends_with(".npy") && !out.ends_with(".csv")) {
    fail<InputError>("{}: predictions are written as .csv, .npy, .h5 or .nc", out);
  }
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::path(out).parent_path();
  if (!folder.empty() && !is_directory(folder, error)) {
    fail<InputError>("{}: there is no folder '{}'", out, folder.string());
  }
  if (is_history_of_run(out))
    fail<InputError>("{} holds the history of a run; write the predictions elsewhere", out);
}

PredictionWriter::PredictionWriter(const Codec& codec, const PredictOptions& options)
    : inputs_(codec.inputs.fields), side_(codec.outputs), options_(options) {
  require_output_place(options);
  if (is_hdf5_path(options.out)) kind_ = FileKind::hdf5;
  if (options.out.ends_with(".npy")) kind_ = FileKind::npy;
  if (kind_ == FileKind::npy && side_.ports.size() > 1) fail_to_fit(side_, "array");
  if (options.out.ends_with(".csv")) table_.emplace(options.out);
}

void PredictionWriter::expect(const std::vector<FileSamples>& files) {
  if (!is_netcdf_path(options_.out)) return;
  std::vector<GridFile> parts;
  std::int64_t samples = 0;
  for (const FileSamples& file : files) {
    samples += file.count;
    if (file.layout.empty() != files[0].layout.empty()) {
      fail<InputError>(
          "{} cannot follow {} in one NetCDF file, as only one of them names its dimensions; "
          "predict these files apart",
          file.origin, files[0].origin);
    }
    for (const io::FileCount& count : file.layout)
      parts.push_back({count.file, count.variable, io::sample_dimensions(count), count.sizes});
  }
  grid_.emplace(std::move(parts), samples, "sample");
}

void PredictionWriter::append(const Tensors& ports, std::optional<std::int64_t> total) {
  if (grid_) return append_netcdf(ports, total);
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

void PredictionWriter::append_netcdf(const Tensors& ports, std::optional<std::int64_t> total) {
  constexpr std::int64_t held_bytes = 8 << 20;
  const TensorMap& arrays = gathered_.emplace_back(named_arrays(side_, ports));
  if (!std::exchange(has_rows_, true)) {
    std::vector<NetcdfOutput::Array> described = described_arrays(side_, arrays);
    for (NetcdfOutput::Array& array : described)
      array.type.shape[0] = total.value_or(array.type.shape[0]);
    netcdf_.emplace(options_.out, std::move(grid_.value()), inputs_, described);
  }
  for (const Tensor& values : ports) gathered_bytes_ += values.numel() * size_of(values.dtype());
  constexpr std::size_t most_parts = 256;
  if (gathered_bytes_ >= held_bytes || gathered_.size() >= most_parts) flush_netcdf();
}

void PredictionWriter::flush_netcdf() {
  if (gathered_.empty()) return;
  for (const std::string& name : gathered_[0].names()) {
    Tensors parts;
    for (const TensorMap& arrays : gathered_) parts.push_back(arrays[name]);
    const Tensor rows = concat(parts);
    netcdf_.value().write(name, written_[name], rows);
    written_[name] += rows.size(0);
  }
  gathered_.clear();
  gathered_bytes_ = 0;
}

void PredictionWriter::commit() {
  flush_netcdf();
  if (netcdf_) return netcdf_->commit();
  if (arrays_) return arrays_->commit();
  flush_csv();
  if (table_) table_->commit();
}

}  // namespace glia::serve
