#include "io/formats.hpp"

#include "io/elements.hpp"

#include <filesystem>

namespace glia {
namespace io {
namespace {

using namespace std::string_view_literals;

/// A block of the user's own may come first, as in MATLAB's files. Its size is a power of two.
bool has_hdf5_signature(Source& source) {
  constexpr std::string_view signature = "\x89HDF\r\n\x1a\n";
  for (std::uint64_t at = 512; at < source.size().value_or(0); at *= 2) {
    if (source.look_at(at, signature.size()) == signature) return true;
  }
  return source.peek(signature.size()) == signature;
}

}  // namespace

std::string array_name(const std::string& path) {
  const std::string file = std::filesystem::path(path).filename();
  return file.substr(0, file.find('.', 1));
}

Format detect_format(Source& source) {
  const std::string start(source.peek(9));
  if (start.empty()) source.refuse("the file is empty");
  if (start.size() == 9 && start.ends_with("\0\0\0{"sv)) return Format::safetensors;
  if (start.starts_with("\x93NUMPY")) return Format::npy;
  if (start.size() > 3 && start.starts_with("\0\0"sv) && idx_encoding(start[2]) != nullptr) {
    return Format::idx;
  }
  for (const std::string_view magic : {"CDF\x01", "CDF\x02", "CDF\x05"}) {
    if (start.starts_with(magic)) return Format::netcdf;
  }
  const bool is_zip = start.starts_with("PK\x03\x04") || start.starts_with("PK\x05\x06");
  // A model starts with its first field, the version.
  if (start.starts_with('\x08')) return Format::onnx;
  if (!is_zip && has_hdf5_signature(source)) return Format::hdf5;
  refuse_foreign_file(source);
  if (is_zip) return Format::npz;
  if (source.name().ends_with(".onnx")) return Format::onnx;
  for (const std::string_view ending : {".npy", ".npz", ".safetensors", ".h5", ".hdf5", ".nc"}) {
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
  Tensor array = elements(source, {shape, idx_encoding(magic[2]), std::endian::big});
  source.expect_end();
  return array;
}

Archive read_contents(Source& source, Format format, const ElementReader& elements) {
  if (format == Format::safetensors) return read_safetensors(source, elements);
  if (format == Format::onnx) return read_onnx(source);
  const auto read = format == Format::npy ? read_npy : read_idx;
  return {{{array_name(source.name()), read(source, elements)}}};
}

}  // namespace io

Table read_table(const std::string& path, const TableOptions& options) {
  io::InputFile file(path);
  if (io::detect_format(file) != io::Format::table) file.refuse("this holds arrays, not a table");
  return io::read_table(file, options);
}

}  // namespace glia
