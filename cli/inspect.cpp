#include "commands.hpp"
#include "io/config_json.hpp"
#include "io/formats.hpp"
#include "io/model_archive.hpp"
#include "io/text.hpp"
#include "train/trained_model.hpp"

#include <glia/ops/shaping.hpp>

#include <algorithm>
#include <cmath>

namespace glia::cli {
namespace {

/// An entry of "arrays", with null for each statistic.
Config describe(const std::string& name, std::string_view dtype, const Shape& shape) {
  return {{"name", name},    {"dtype", std::string(dtype)},
          {"shape", shape},  {"min", Config()},
          {"max", Config()}, {"mean", Config()}};
}

/// Adds the statistics of the finite elements, and the count of any others.
template <class Number>
void add_statistics(Config& entry, const Tensor& elements) {
  constexpr std::int64_t chunk = 1 << 16;
  std::int64_t count = 0;
  Number least = 0;
  Number most = 0;
  long double sum = 0;
  for (std::int64_t first = 0; first < elements.numel(); first += chunk) {
    for (const Number value : slice(elements, 0, first, first + chunk).to_vector<Number>()) {
      if (!std::isfinite(value)) continue;
      least = count == 0 ? value : std::min(least, value);
      most = count == 0 ? value : std::max(most, value);
      sum += value;
      ++count;
    }
  }
  if (count > 0)
    entry.set("min", least).set("max", most).set("mean", static_cast<double>(sum / count));
  if (count < elements.numel()) entry.set("not_finite", elements.numel() - count);
}

Config describe(const std::string& name, const Tensor& array) {
  Config entry = describe(name, to_string(array.dtype()), array.shape());
  const Tensor elements = reshape(array, {array.numel()});
  if (is_floating(array.dtype())) {
    add_statistics<double>(entry, elements);
  } else {
    add_statistics<std::int64_t>(entry, elements);
  }
  return entry;
}

Config describe(const TensorMap& arrays) {
  Config entries = Config::list();
  for (const auto& [name, array] : arrays) entries.push_back(describe(name, array));
  return entries;
}

Config describe(const Table& table) {
  Config entries;
  for (const std::string& name : table.names()) {
    entries.push_back(table.is_numeric(name) ? describe(name, table.numbers(name))
                                             : describe(name, "text", {table.rows()}));
  }
  return entries;
}

Config describe_file(const InspectArguments& arguments) {
  io::InputFile file(arguments.file);
  const io::Format format = io::detect_format(file);
  if (format == io::Format::table) {
    return {{"arrays", describe(io::read_table(file, arguments.table))}};
  }
  if (format != io::Format::safetensors) return {{"arrays", describe(io::read_arrays(file))}};
  const Archive archive = io::read_safetensors(file);
  Config report{{"arrays", describe(archive.tensors)}};
  for (const std::string part : {"architecture", "schema", "optimizer", "ties"}) {
    const Config stored = io::stored_config(archive, "glia." + part, arguments.file);
    if (stored.kind() != Config::Kind::null) report.set(part, stored);
  }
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

std::string list_arrays(const Config& arrays) {
  std::vector<Row> rows{{"name", "dtype", "shape", "min", "max", "mean"}};
  for (const Config& array : arrays.items()) {
    Row row{array.get<std::string>("name"), array.get<std::string>("dtype"),
            to_string(array.get<Axes>("shape"))};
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

std::string list_layers(const Config& architecture) {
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
  for (const char* part : {"optimizer", "ties"}) {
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
