#include "io/csv_writer.hpp"

#include "core/fail.hpp"
#include "core/output_file.hpp"
#include "io/samples.hpp"
#include "io/text.hpp"

#include <glia/files.hpp>

#include <iterator>

namespace glia {
namespace io {
namespace {

template <class T>
auto number_printer(const Tensor& values, std::size_t width) {
  return [numbers = values.to_vector<T>(), width](std::size_t row, std::string& out) {
    for (const T number : std::span(numbers).subspan(row * width, width)) {
      fmt::format_to(std::back_inserter(out), "{},", number);
    }
  };
}

}  // namespace

void CsvWriter::add(const std::vector<std::string>& names, std::size_t rows, Printer printer) {
  if (names.empty()) return;
  if (!printers_.empty() && rows != rows_) {
    fail("write_csv: '{}' has {} rows, but the columns before it have {}", names[0], rows, rows_);
  }
  for (const std::string& name : names) header_ += csv_field(name) + ',';
  rows_ = rows;
  printers_.push_back(std::move(printer));
}

void CsvWriter::add_numbers(const std::vector<std::string>& names, const Tensor& values) {
  const std::size_t rows = values.size(0);
  if (values.dtype() == DType::float64) {
    add(names, rows, number_printer<double>(values, names.size()));
  } else if (is_floating(values.dtype())) {
    add(names, rows, number_printer<float>(values, names.size()));
  } else {
    add(names, rows, number_printer<std::int64_t>(values, names.size()));
  }
}

void CsvWriter::add_text(const std::string& name, std::vector<std::string> cells) {
  const std::size_t rows = cells.size();
  add({name}, rows, [cells = std::move(cells)](std::size_t row, std::string& out) {
    out += csv_field(cells[row]) + ',';
  });
}

std::string CsvWriter::text() const {
  if (printers_.empty()) fail("write_csv: there are no columns");
  std::string out = header_;
  out.back() = '\n';
  for (std::size_t row = 0; row < rows_; ++row) {
    for (const Printer& print : printers_) print(row, out);
    out.back() = '\n';
  }
  return out;
}

std::vector<std::string> numbered_names(const std::string& name, std::int64_t count) {
  if (count == 1) return {name};
  std::vector<std::string> names(count);
  for (std::int64_t i = 0; i < count; ++i) names[i] = fmt::format("{}.{}", name, i);
  return names;
}

}  // namespace io

void write_csv(const std::string& path, const TensorMap& columns) {
  io::CsvWriter writer;
  for (const auto& [name, values] : columns) {
    if (values.rank() == 0) fail("write_csv: '{}' is a scalar, which has no rows", name);
    writer.add_numbers(io::numbered_names(name, io::sample_shape(values).numel()), values);
  }
  io::write_file(path, {writer.text()});
}

}  // namespace glia
