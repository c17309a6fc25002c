#include <glia/inspect.hpp>
#include <glia/ops/shaping.hpp>
#include <glia/text.hpp>

#include "core/fail.hpp"
#include "io/array_file.hpp"
#include "io/checksum.hpp"
#include "io/model_archive.hpp"
#include "signature/codec.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace glia {
namespace {

/// An entry of "arrays", with null for each statistic.
Config array_entry(const std::string& name, std::string_view dtype, const Shape& shape) {
  return {{"name", name},    {"dtype", std::string(dtype)},
          {"shape", shape},  {"min", Config()},
          {"max", Config()}, {"mean", Config()}};
}

/// Adds the statistics of the finite elements, and under the key `others` the count of the rest.
template <class Number>
void add_statistics(Config& entry, const io::ArrayInfo& array,
                    const std::function<Tensor(const io::Box&)>& read, const char* others) {
  std::int64_t count = 0;
  Number least = std::numeric_limits<Number>::max();
  Number most = std::numeric_limits<Number>::lowest();
  long double sum = 0;
  for_each_box(array, [&](const io::Box& box) {
    long double part = 0;
    for (const Number value : read(box).to_vector<Number>()) {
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
  if (count < array.shape.numel()) entry.set(others, array.shape.numel() - count);
}

Config column_entry(const Table& table, const std::string& name) {
  const bool is_numeric = table.is_numeric(name);
  Config entry = array_entry(name, is_numeric ? "float64" : "text", {table.rows()});
  if (is_numeric) {
    const Tensor values = table.numbers(name);
    const auto read = [&](const io::Box& box) {
      return slice(values, 0, box.start[0], box.start[0] + box.size[0]);
    };
    add_statistics<double>(entry, {values.shape(), values.dtype()}, read, "missing");
  } else if (const std::int64_t gaps = std::ranges::count(table.text(name), ""); gaps > 0) {
    entry.set("missing", gaps);
  }
  return entry;
}

Config array_entry(const io::ArrayFile& file, const std::string& name) {
  if (file.table() != nullptr) return column_entry(file.table()->allowing_missing(), name);
  const io::ArrayInfo array = file.info(name);
  Config entry = array_entry(name, to_string(array.dtype), array.shape);
  if (!std::ranges::all_of(array.dimensions, &std::string::empty)) {
    entry.set("dimensions", text_list(array.dimensions));
  }
  if (!array.units.empty()) entry.set("units", array.units);
  const auto add = is_floating(array.dtype) ? add_statistics<double> : add_statistics<std::int64_t>;
  add(
      entry, array, [&](const io::Box& box) { return file.read(name, box); }, "not_finite");
  return entry;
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
      row[i] = printable(row[i]);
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

/// "[time 12, level 60]", where `names` may be empty and a size may be dynamic.
std::string named_shape(const Shape& shape, const Names& names) {
  Names axes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::string name = axis < names.size() && !names[axis].empty() ? names[axis] + ' ' : "";
    axes.push_back(name + (shape[axis] < 0 ? "any" : std::to_string(shape[axis])));
  }
  return fmt::format("[{}]", fmt::join(axes, ", "));
}

std::string list_arrays(const Config& arrays) {
  std::vector<Row> rows{{"name", "dtype", "shape", "min", "max", "mean"}};
  for (const Config& array : arrays.items()) {
    const Names dimensions =
        texts_of(array.contains("dimensions") ? array["dimensions"] : Config::list());
    Row row{array.get<std::string>("name"), array.get<std::string>("dtype"),
            named_shape(array.get<Axes>("shape"), dimensions)};
    for (const char* key : {"min", "max", "mean"}) {
      const bool is_absent = array[key].kind() == Config::Kind::null;
      row.push_back(is_absent ? "-" : fmt::format("{:g}", array.get<double>(key)));
    }
    if (array.contains("units")) row.push_back(array.get<std::string>("units"));
    if (array.contains("not_finite")) {
      row.push_back(fmt::format("{} not finite", array.get<std::int64_t>("not_finite")));
    }
    if (array.contains("missing"))
      row.push_back(fmt::format("{} missing", array.get<std::int64_t>("missing")));
    rows.push_back(std::move(row));
  }
  return aligned(std::move(rows));
}

/// The inputs and outputs of an imported graph, where a text is the name of a dynamic axis.
std::string list_ports(const Config& graph) {
  std::vector<Row> rows{{"onnx", "name", "dtype", "shape"}};
  for (const std::string role : {"input", "output"}) {
    for (const Config& port : graph[role + 's'].items()) {
      std::string shape = port.contains("shape") ? to_string(port["shape"]) : "any";
      std::erase(shape, '"');
      rows.push_back({role, port.get<std::string>("name"), port.get<std::string>("dtype"), shape});
    }
  }
  return aligned(std::move(rows));
}

std::string list_layers(const Config& architecture) {
  if (const Config* graph = architecture.find("graph")) return list_ports(*graph);
  if (architecture.type() != "sequential") return aligned({{"model", to_string(architecture)}});
  std::vector<Row> rows{{"layer", "settings"}};
  for (const Config& layer : architecture["layers"].items()) {
    rows.push_back({layer.get("name", std::to_string(rows.size() - 1)), to_string(layer)});
  }
  return aligned(std::move(rows));
}

Row field_row(const char* role, const Field& field) {
  Names axes;
  for (const Signature::Axis& axis : field.axes) axes.push_back(axis.name);
  const bool has_range = !field.min.empty();
  Row row{role,
          field.name,
          field.has_any_shape ? "any" : named_shape(field.shape, axes),
          normalization_names()[static_cast<int>(field.normalize)],
          has_range ? fmt::format("{:g}", std::ranges::min(field.min)) : "-",
          has_range ? fmt::format("{:g}", std::ranges::max(field.max)) : "-"};
  if (!field.units.empty()) row.push_back(field.units);
  return row;
}

std::string list_fields(const Signature& signature) {
  std::vector<Row> rows{{"role", "name", "shape", "normalize", "trained from", "to"}}, classes;
  for (const Field& field : signature.inputs) rows.push_back(field_row("input", field));
  for (const Field& field : signature.outputs) rows.push_back(field_row("target", field));
  const Side outputs(signature.outputs, signature.output_ports, "target");
  for (const PortCodec& port : outputs.ports) {
    if (port.classes().empty()) continue;
    classes.push_back({outputs.ports.size() == 1 ? "classes" : "classes of " + port.port.name,
                       quoted_list(port.classes())});
  }
  return aligned(std::move(rows)) + aligned(std::move(classes));
}

}  // namespace

Config inspect_file(const std::string& path, const TableOptions& table) {
  const auto file = io::open_array_file(io::model_path(path), table);
  Archive texts = file->metadata();
  if (texts.find_text(io::checksum_key) != nullptr) load_archive(file->path());
  texts = io::migrated(std::move(texts), path);
  Config arrays = Config::list();
  for (const std::string& name : file->names()) arrays.push_back(array_entry(*file, name));
  file->require_unchanged();
  Config report{{"arrays", arrays}};
  if (file->table() != nullptr && !file->table()->guesses().empty())
    report.set("guesses", file->table()->guesses());
  for (const std::string part : {"architecture", "signature", "optimizer", "ties"}) {
    const Config stored = io::stored_config(texts, "glia." + part, path);
    if (stored.kind() != Config::Kind::null) report.set(part, stored);
  }
  if (texts.find_text(io::checkpoint_key) == nullptr) return report;
  const auto length_of = [&](const char* name) {
    return file->info(file->find(std::string(io::training_prefix) + name)).shape.numel();
  };
  return report.set("checkpoint",
                    {{"steps", length_of("batch_losses")}, {"epochs", length_of("train_losses")}});
}

std::string format_inspection(const Config& report) {
  std::string text;
  if (const Config* layers = report.find("architecture")) text += list_layers(*layers) + '\n';
  if (const Config* signature = report.find("signature")) {
    text += list_fields(Signature::from_config(*signature)) + '\n';
  }
  for (const char* part : {"checkpoint", "optimizer", "ties"}) {
    if (report.contains(part)) text += aligned({{part, to_string(report[part])}}) + '\n';
  }
  return text + list_arrays(report["arrays"]);
}

}  // namespace glia
