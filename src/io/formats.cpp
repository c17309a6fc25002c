#include "io/formats.hpp"

#include "io/elements.hpp"

#include <filesystem>

namespace glia {
namespace io {
namespace {

using namespace std::string_view_literals;

constexpr std::pair<std::string_view, std::string_view> refused_formats[] = {
    {"\x89HDF\r\n", "an HDF5 or NetCDF-4 file"},
    {"CDF\x01", "a NetCDF file"},
    {"CDF\x02", "a NetCDF file"},
    {"CDF\x05", "a NetCDF file"},
    {"PAR1\x15", "a Parquet file"},
    {"\xd0\xcf\x11\xe0", "an Excel workbook"},
    {"\x80\x02", "a Python pickle"},
    {"\x80\x03", "a Python pickle"},
    {"\x80\x04", "a Python pickle"},
    {"\x80\x05", "a Python pickle"},
};

TensorMap read_columns(Source& source, const std::string& only) {
  const Table table = read_table(source, {});
  TensorMap columns;
  for (const std::string& name : only.empty() ? table.names() : std::vector{only}) {
    columns.set(name, table.numbers(name));
  }
  return columns;
}

}  // namespace

std::string array_name(const std::string& path) {
  const std::string file = std::filesystem::path(path).filename();
  return file.substr(0, file.find('.', 1));
}

Format detect_format(Source& source) {
  const std::string_view start = source.peek(9);
  if (start.empty()) source.refuse("the file is empty");
  if (start.size() == 9 && start.ends_with("\0\0\0{"sv)) return Format::safetensors;
  if (start.starts_with("\x93NUMPY")) return Format::npy;
  if (start.starts_with("PK\x03\x04") || start.starts_with("PK\x05\x06")) return Format::npz;
  if (start.size() > 3 && start.starts_with("\0\0"sv) && idx_encoding(start[2]) != nullptr) {
    return Format::idx;
  }
  for (const auto& [magic, format] : refused_formats) {
    if (start.starts_with(magic)) {
      source.refuse("this is {}; Glia reads tables, NPY, NPZ, IDX and safetensors", format);
    }
  }
  for (const std::string_view ending : {".npy", ".npz", ".safetensors"}) {
    if (source.name().ends_with(ending)) {
      source.refuse("the file is damaged: it does not start as a {} file does", ending);
    }
  }
  return Format::table;
}

Tensor read_idx(Source& source, const ElementReader& elements) {
  const std::string magic = source.read(4, "the header");
  Shape shape = Shape::filled(static_cast<std::uint8_t>(magic[3]), 0);
  for (std::int64_t& size : shape) size = read_unsigned(source, 4, std::endian::big);
  Tensor array = elements(source, shape, *idx_encoding(magic[2]), std::endian::big);
  source.expect_end();
  return array;
}

TensorMap read_arrays(Source& source, const std::string& only, const ElementReader& elements) {
  switch (detect_format(source)) {
    case Format::npy:
      return {{array_name(source.name()), read_npy(source, elements)}};
    case Format::idx:
      return {{array_name(source.name()), read_idx(source, elements)}};
    case Format::npz:
      return read_npz(source.name(), only);
    case Format::safetensors:
      return read_safetensors(source, elements).tensors;
    case Format::table:
      break;
  }
  return read_columns(source, only);
}

Tensor read_array(Source& source, const std::string& name) {
  const TensorMap arrays = read_arrays(source, name);
  if (!name.empty()) {
    if (!arrays.contains(name)) fail_no_array(source.name(), name, arrays.names());
    return arrays[name];
  }
  if (arrays.empty()) source.refuse("the file holds no array");
  if (arrays.size() > 1) source.refuse("name one of its arrays: {}", quoted_list(arrays.names()));
  return arrays.begin()->second;
}

void fail_no_array(const std::string& path, const std::string& name,
                   const std::vector<std::string>& present) {
  if (present.empty()) fail<InputError>("{}: the file holds no array", path);
  fail<InputError>("{}: there is no array '{}'; {}", path, name, suggest(name, present));
}

}  // namespace io

Table read_table(const std::string& path, const TableOptions& options) {
  io::InputFile file(path);
  if (io::detect_format(file) != io::Format::table) file.refuse("this holds arrays, not a table");
  return io::read_table(file, options);
}

TensorMap read_arrays(const std::string& path) {
  io::InputFile file(path);
  return io::read_arrays(file);
}

Tensor read_array(const std::string& path, const std::string& name) {
  io::InputFile file(path);
  return io::read_array(file, name);
}

}  // namespace glia
