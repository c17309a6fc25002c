#include "io/csv_writer.hpp"

#include "core/fail.hpp"
#include "core/output_file.hpp"
#include "io/table_columns.hpp"
#include "io/text.hpp"

#include <fmt/compile.h>

#include <functional>

namespace glia {
namespace io {
namespace {

/// Appends one row's cells, each with a comma after it.
using RowPrinter = std::function<void(std::size_t row, fmt::memory_buffer& out)>;

template <class T>
RowPrinter printer_of(const Tensor& values, auto cell_of) {
  const std::size_t width = sample_shape(values).numel();
  return [numbers = values.to_vector<T>(), width, cell_of](std::size_t row, auto& out) {
    for (const T number : std::span(numbers).subspan(row * width, width)) {
      fmt::format_to(fmt::appender(out), FMT_COMPILE("{},"), cell_of(number));
    }
  };
}

RowPrinter printer_of(const CsvColumns& columns) {
  const Tensor& values = columns.values;
  if (!columns.labels.empty()) {
    return printer_of<std::int64_t>(values, [&labels = columns.labels](std::int64_t label) {
      return label < 0 ? "nan" : csv_field(labels[label]);
    });
  }
  if (values.dtype() == DType::float64) return printer_of<double>(values, std::identity());
  if (is_floating(values.dtype())) return printer_of<float>(values, std::identity());
  return printer_of<std::int64_t>(values, std::identity());
}

}  // namespace

std::string csv_header(const Names& names) {
  if (names.empty()) fail("write_csv: there are no columns");
  std::string line;
  for (const std::string& name : names) line += csv_field(name) + ',';
  line.back() = '\n';
  return line;
}

std::string csv_rows(std::span<const CsvColumns> columns) {
  std::vector<RowPrinter> printers;
  for (const CsvColumns& each : columns) printers.push_back(printer_of(each));
  fmt::memory_buffer out;
  for (std::int64_t row = 0; row < columns[0].values.size(0); ++row) {
    for (const RowPrinter& print : printers) print(row, out);
    out[out.size() - 1] = '\n';
  }
  return fmt::to_string(out);
}

}  // namespace io

void write_csv(const std::string& path, const TensorMap& columns) {
  Names names;
  std::vector<io::CsvColumns> blocks;
  for (const auto& [name, values] : columns) {
    if (values.rank() == 0) fail("write_csv: '{}' is a scalar, which has no rows", name);
    if (!blocks.empty() && values.size(0) != blocks[0].values.size(0)) {
      fail("write_csv: '{}' has {} rows, but the columns before it have {}", name, values.size(0),
           blocks[0].values.size(0));
    }
    std::ranges::move(io::numbered_names(name, sample_shape(values).numel()),
                      std::back_inserter(names));
    blocks.push_back({values});
  }
  const std::string header = io::csv_header(names);
  io::write_file(path, {header, io::csv_rows(blocks)});
}

}  // namespace glia
