#pragma once

#include <glia/tensor.hpp>

#include <functional>
#include <string>
#include <vector>

namespace glia::io {

/// Gathers columns of one length, and prints them as CSV.
class CsvWriter {
 public:
  /// A column for each element of a row of `values`. Numbers keep every digit that they have.
  void add_numbers(const std::vector<std::string>& names, const Tensor& values);
  void add_text(const std::string& name, std::vector<std::string> cells);

  std::string text() const;

 private:
  /// Appends one row's cells, each with a comma after it.
  using Printer = std::function<void(std::size_t row, std::string& out)>;
  void add(const std::vector<std::string>& names, std::size_t rows, Printer printer);

  std::string header_;
  std::size_t rows_ = 0;
  std::vector<Printer> printers_;
};

/// `name` for a single column, else `name.0`, `name.1` and so on.
std::vector<std::string> numbered_names(const std::string& name, std::int64_t count);

}  // namespace glia::io
