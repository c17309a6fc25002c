#include "commands.hpp"
#include "core/fail.hpp"
#include "io/array_file.hpp"
#include "io/checksum.hpp"
#include "io/config_json.hpp"
#include "io/model_archive.hpp"
#include "io/text.hpp"
#include "onnx/module.hpp"
#include "train/checkpoint.hpp"
#include "train/trained_model.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace glia::cli {
namespace {

/// An entry of "arrays", with null for each statistic.
Config describe(const std::string& name, std::string_view dtype, const Shape& shape) {
  return {{"name", name},    {"dtype", std::string(dtype)},
          {"shape", shape},  {"min", Config()},
          {"max", Config()}, {"mean", Config()}};
}

/// Calls `visit` with each of some boxes of a few megabytes that together cover the array.
void for_each_box(const io::ArrayInfo& array, const std::function<void(const io::Box&)>& visit) {
  constexpr std::int64_t usual_elements = 1 << 20;
  const Shape& shape = array.shape;
  if (shape.numel() == 0) return;
  Shape step = array.chunk.empty() ? Shape::filled(shape.size(), 1) : array.chunk;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    step[axis] = std::min(shape[axis],
                          step[axis] * std::max<std::int64_t>(1, usual_elements / step.numel()));
  }
  io::Box box{Shape::filled(shape.size(), 0), step};
  for (bool has_more = true; has_more;) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      box.size[axis] = std::min(step[axis], shape[axis] - box.start[axis]);
    }
    visit(box);
    has_more = false;
    for (std::size_t axis = shape.size(); axis-- > 0 && !has_more;) {
      has_more = (box.start[axis] += step[axis]) < shape[axis];
      if (!has_more) box.start[axis] = 0;
    }
  }
}

/// Adds the statistics of the finite elements, and the count of any others.
template <class Number>
void add_statistics(Config& entry, const io::ArrayFile& file, const std::string& name,
                    const io::ArrayInfo& array) {
  std::int64_t count = 0;
  Number least = std::numeric_limits<Number>::max();
  Number most = std::numeric_limits<Number>::lowest();
  long double sum = 0;
  for_each_box(array, [&](const io::Box& box) {
    long double part = 0;
    for (const Number value : file.read(name, box).to_vector<Number>()) {
      if (!std::isfinite(value)) continue;
      least = std::min(least, value);
      most = std::max(most, value);
      part += value;
      ++count;
    }
    sum += part;
  });
  if (count > 0)
    entry.set("min", least).set("max", most).set("mean", static_cast<double>(sum / count));
  if (count < array.shape.numel()) entry.set("not_finite", array.shape.numel() - count);
}

Config describe(const io::ArrayFile& file, const std::string& name) {
  if (const Table* table = file.table(); table != nullptr && !table->is_numeric(name)) {
    return describe(name, "text", {table->rows()});
  }
  const io::ArrayInfo array = file.info(name);
  Config entry = describe(name, to_string(array.dtype), array.shape);
  if (!std::ranges::all_of(array.dimensions, &std::string::empty)) {
    entry.set("dimensions", text_list(array.dimensions));
  }
  const auto add = is_floating(array.dtype) ? add_statistics<double> : add_statistics<std::int64_t>;
  add(entry, file, name, array);
  return entry;
}

Config describe_file(const InspectArguments& arguments) {
  const auto file = io::open_array_file(arguments.file, arguments.table);
  const Archive& metadata = file->metadata();
  if (metadata.find_text(io::checksum_key) != nullptr) load_archive(arguments.file);
  Config arrays = Config::list();
  for (const std::string& name : file->names()) arrays.push_back(describe(*file, name));
  Config report{{"arrays", arrays}};
  for (const std::string part : {"architecture", "schema", "optimizer", "ties"}) {
    const Config stored = io::stored_config(metadata, "glia." + part, arguments.file);
    if (stored.kind() != Config::Kind::null) report.set(part, stored);
  }
  if (metadata.find_text(Checkpoint::key) != nullptr) report.set("checkpoint", progress_in(*file));
  return report;
}

using Row = std::vector<std::string>;

/// Counts characters rather than bytes, so that accents do not shift a column.
std::size_t shown_width(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string aligned(std::vector<Row> rows) {
  std::vector<std::size_t> widths;
  for (Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      row[i] = io::printable(row[i]);
      widths[i] = std::max(widths[i], shown_width(row[i]));
    }
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) {
      text += row[i] + std::string(widths[i] - shown_width(row[i]) + 2, ' ');
    }
    text += row.back() + '\n';
  }
  return text;
}

/// "[time 12, level 60]"
std::string describe_shape(const Config& array) {
  const Axes shape = array.get<Axes>("shape");
  const Config* names = array.find("dimensions");
  if (names == nullptr) return to_string(shape);
  std::string text;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const auto name = names->items()[axis].as<std::string>();
    text +=
        fmt::format("{}{}{}{}", axis > 0 ? ", " : "", name, name.empty() ? "" : " ", shape[axis]);
  }
  return '[' + text + ']';
}

std::string list_arrays(const Config& arrays) {
  std::vector<Row> rows{{"name", "dtype", "shape", "min", "max", "mean"}};
  for (const Config& array : arrays.items()) {
    Row row{array.get<std::string>("name"), array.get<std::string>("dtype"), describe_shape(array)};
    for (const char* key : {"min", "max", "mean"}) {
      const bool is_absent = array[key].kind() == Config::Kind::null;
      row.push_back(is_absent ? "-" : fmt::format("{:g}", array.get<double>(key)));
    }
    if (array.contains("not_finite")) {
      row.push_back(fmt::format("{} not finite", array.get<std::int64_t>("not_finite")));
    }
    rows.push_back(std::move(row));
  }
  return aligned(std::move(rows));
}

std::string list_ports(const Config& architecture) {
  std::vector<Row> rows{{"onnx", "name", "dtype", "shape"}};
  for (const auto& [role, ports] : {std::pair("input", onnx::inputs_of(architecture)),
                                    {"output", onnx::outputs_of(architecture)}}) {
    for (const onnx::Port& port : ports)
      rows.push_back({role, port.name, std::string(to_string(port.dtype)), port.describe_shape()});
  }
  return aligned(std::move(rows));
}

std::string list_layers(const Config& architecture) {
  if (architecture.type() == onnx::module_type) return list_ports(architecture);
  if (architecture.type() != "sequential") return aligned({{"model", to_string(architecture)}});
  std::vector<Row> rows{{"layer", "settings"}};
  for (const Config& layer : architecture["layers"].items()) {
    rows.push_back({layer.get("name", std::to_string(rows.size() - 1)), to_string(layer)});
  }
  return aligned(std::move(rows));
}

std::string list_variables(const Schema& schema) {
  std::vector<Row> rows{{"role", "name", "shape", "normalize", "trained from", "to"}};
  for (const Side* side : {&schema.inputs, &schema.targets}) {
    const Shape channels = side->channels();
    std::size_t first = 0;
    for (std::size_t i = 0; i < channels.size(); first += channels[i++]) {
      const Variable& variable = side->variables[i];
      rows.push_back(
          {side == &schema.inputs ? "input" : "target", variable.name, to_string(variable.shape),
           normalization_names()[static_cast<int>(variable.normalization)],
           fmt::format("{:g}", std::ranges::min(std::span(side->min).subspan(first, channels[i]))),
           fmt::format("{:g}",
                       std::ranges::max(std::span(side->max).subspan(first, channels[i])))});
    }
  }
  const std::string classes =
      schema.classes.empty() ? "" : aligned({{"classes", quoted_list(schema.classes)}});
  return aligned(std::move(rows)) + classes;
}

std::string to_text(const Config& report) {
  std::string text;
  if (const Config* layers = report.find("architecture")) text += list_layers(*layers) + '\n';
  if (const Config* schema = report.find("schema")) {
    text += list_variables(Schema::from_config(*schema)) + '\n';
  }
  for (const char* part : {"checkpoint", "optimizer", "ties"}) {
    if (report.contains(part)) text += aligned({{part, to_string(report[part])}}) + '\n';
  }
  return text + list_arrays(report["arrays"]);
}

}  // namespace

void run_inspect(const InspectArguments& arguments) {
  const Config report = describe_file(arguments);
  print_result(arguments.json ? io::to_json(report) + '\n' : to_text(report));
}

}  // namespace glia::cli
