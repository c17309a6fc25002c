#include "io/formats.hpp"

#include "io/elements.hpp"
#include "io/json.hpp"
#include "io/text.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

namespace glia {
namespace io {
namespace {

using namespace std::string_view_literals;

constexpr std::pair<std::string_view, std::string_view> refused_formats[] = {
    {"PAR1\x15", "a Parquet file"},  {"\xd0\xcf\x11\xe0", "an Excel workbook"},
    {"\x80\x02", "a Python pickle"}, {"\x80\x03", "a Python pickle"},
    {"\x80\x04", "a Python pickle"}, {"\x80\x05", "a Python pickle"},
};

/// A block of the user's own may come first, as in MATLAB's files.
bool has_hdf5_signature(Source& source) {
  constexpr std::string_view signature = "\x89HDF\r\n\x1a\n";
  return std::ranges::any_of(std::array<std::size_t, 5>{0, 512, 1024, 2048, 4096}, [&](auto at) {
    const std::string_view start = source.peek(at + signature.size());
    return start.size() == at + signature.size() && start.ends_with(signature);
  });
}

/// `torch.save` writes a ZIP file that starts with its pickle, or before version 1.6 a bare pickle
/// of a magic number.
bool is_pytorch_pickle(Source& source) {
  constexpr std::size_t name_length_at = 26, name_at = 30;
  const std::string_view start = source.peek(512);
  if (start.starts_with("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46")) return true;
  if (!start.starts_with("PK\x03\x04") || start.size() < name_at) return false;
  return start.substr(name_at, static_cast<std::uint8_t>(start[name_length_at]))
      .ends_with("/data.pkl");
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
  if (is_pytorch_pickle(source)) {
    source.refuse(
        "this is a pickle of PyTorch's, which only Python can read. Convert a state_dict with:\n"
        "  import torch, safetensors.torch\n"
        "  safetensors.torch.save_file({{name: value.contiguous().clone() for name, value in "
        "torch.load({}, map_location='cpu').items()}}, 'model.safetensors')",
        json_string(source.name()));
  }
  if (start.starts_with("PK\x03\x04") || start.starts_with("PK\x05\x06")) return Format::npz;
  if (start.size() > 3 && start.starts_with("\0\0"sv) && idx_encoding(start[2]) != nullptr) {
    return Format::idx;
  }
  for (const std::string_view magic : {"CDF\x01", "CDF\x02", "CDF\x05"}) {
    if (start.starts_with(magic)) return Format::netcdf;
  }
  for (const auto& [magic, format] : refused_formats) {
    if (start.starts_with(magic)) {
      source.refuse("this is {}; Glia reads tables, {}", format, array_formats);
    }
  }
  // A model starts with its first field, the version.
  if (start.starts_with('\x08') || source.name().ends_with(".onnx")) return Format::onnx;
  if (has_hdf5_signature(source)) return Format::hdf5;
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
