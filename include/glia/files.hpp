#pragma once

#include <glia/config.hpp>
#include <glia/tensor.hpp>
#include <glia/tensor_map.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

// Readers tell a format by its content, also under gzip, and throw `InputError` on a bad file.
// Writers replace a file only when the new one is complete and on disk.
namespace glia {

struct ComplexTensor;

namespace io {
struct TableCells;
}

/// What is left unset is worked out from the file.
struct TableOptions {
  /// A space stands for any run of spaces and tabs.
  char separator = 0;
  /// '.' or ','.
  char decimal = 0;
  std::optional<bool> header = {};
  /// Lines to ignore, counted from 1.
  std::vector<std::int64_t> skip_lines = {};
  /// Whether a cell that is empty, "NaN" or the like gives NaN or empty text, and no error.
  bool allow_missing = false;
};

/// A separator or a decimal mark as a user writes it: one character, or "tab".
char parse_mark(std::string_view text);

/// Named columns of a text file. A cell is checked when its column is asked for, and an error
/// gives the file, line and column. A name may differ in case, spaces, '_' and '-'.
class Table {
 public:
  /// Not part of the API: tables come from `read_table`.
  explicit Table(std::shared_ptr<const io::TableCells> cells) : cells_(std::move(cells)) {}
  /// Nor is this.
  const io::TableCells& cells() const { return *cells_; }

  std::int64_t rows() const;
  bool has_header() const;
  /// Without a header these are "column1", "column2" and so on.
  const std::vector<std::string>& names() const;
  bool contains(std::string_view name) const;
  /// The position of a column. Throws if there is none, and suggests the nearest name.
  std::size_t index_of(std::string_view name) const;
  /// Whether numbers are at least half of the cells that hold anything.
  bool is_numeric(std::string_view name) const;

  /// float64 [rows]. Every cell must be a finite number, or missing where that is allowed.
  Tensor numbers(std::string_view name) const;
  /// No cell may be empty, unless that is allowed.
  std::vector<std::string> text(std::string_view name) const;
  /// The same rows, of which any cell may be missing.
  Table allowing_missing() const;

  /// A line that says what was worked out from the file, such as a title that is left out. It is
  /// empty for plain CSV with a header.
  std::string guesses() const;

 private:
  std::shared_ptr<const io::TableCells> cells_;
  bool allows_missing_ = false;
};

/// Reads CSV, TSV or aligned text.
Table read_table(const std::string& path, const TableOptions& options = {});

/// All arrays of an NPY, NPZ, IDX, safetensors, HDF5 or NetCDF file, or all columns of a table. The
/// one array of an NPY or IDX file is named after the file, up to its first dot, and one in a group
/// by its path: "fields/u". Packed values are unpacked, and fill values become NaN.
TensorMap read_arrays(const std::string& path);
/// The only array of such a file, or the one of that name.
Tensor read_array(const std::string& path, const std::string& name = "");
/// The same for a complex array of an NPY or NPZ file, which the two above refuse.
ComplexTensor read_complex_array(const std::string& path, const std::string& name = "");

/// NPY has no bfloat16, so that is written as float32.
void write_npy(const std::string& path, const Tensor& array);
void write_complex_npy(const std::string& path, const ComplexTensor& array);
/// A header row, then a row per entry along the first axis. A tensor with further axes takes the
/// columns `name.0`, `name.1` and so on.
void write_csv(const std::string& path, const TensorMap& columns);
/// A name with slashes puts its array in groups. bfloat16 is written as float32.
void write_hdf5(const std::string& path, const TensorMap& arrays);

/// A variable of a NetCDF file. One that is named after its only dimension is its coordinate.
struct LabelledArray {
  std::string name;
  Tensor values = {};
  /// A name for each axis.
  std::vector<std::string> dimensions = {};
  /// A table of texts, numbers and lists of either. NaN is written as "_FillValue", if that is set.
  Config attributes = {};
  /// In place of `values`, along one dimension.
  std::vector<std::string> texts = {};
};

/// Writes NetCDF-4, with bool as bytes and bfloat16 as float32. `attributes` are the file's own.
///
///     write_netcdf("t.nc", {{"T", t, {"time", "lat"}, {{"units", "K"}}}, {"lat", lat, {"lat"}}});
void write_netcdf(const std::string& path, const std::vector<LabelledArray>& variables,
                  const Config& attributes = {});

}  // namespace glia

#pragma GCC visibility pop
