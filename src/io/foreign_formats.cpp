#include "io/foreign_formats.hpp"

#include "io/text.hpp"

#include <algorithm>
#include <filesystem>

namespace glia::io {
namespace {

using namespace std::string_view_literals;

struct Foreign {
  std::string_view what, way_out;
};

constexpr std::string_view to_csv = "save it as CSV, as pandas' to_csv does";
constexpr std::string_view to_npy = "load it in Python, and write its arrays with numpy.savez";
constexpr std::string_view unpack_it = "unpack it, or compress it with gzip instead";
constexpr Foreign workbook{"a spreadsheet's workbook", "save the sheet as CSV"};
constexpr Foreign pickle{"a Python pickle", to_npy};
constexpr Foreign image{"an image", to_npy};
constexpr Foreign r_data{"R's own format", "save it in R with write.csv"};
constexpr Foreign wide_text{"UTF-16 or UTF-32 text", "save it as UTF-8"};
constexpr Foreign json_text{"JSON", "save a table as CSV, as pandas.read_json(path).to_csv does"};
constexpr Foreign grib{"a GRIB file",
                       "convert it to NetCDF with grib_to_netcdf or cdo -f nc4 copy"};
constexpr Foreign zarr{"a Zarr store",
                       "convert it with xarray.open_zarr(path).to_netcdf('data.nc')"};
constexpr Foreign keras{"a Keras model",
                        "convert it with model.export('model.onnx', format='onnx')"};

struct Magic {
  std::string_view bytes;
  Foreign format;
  std::size_t position = 0;
};

constexpr Magic magics[] = {
    {"MATLAB 5.0 MAT-file",
     {"a MATLAB v5 file",
      "save it in MATLAB with save(path, '-v7.3'), which is HDF5, or convert it with "
      "scipy.io.loadmat and numpy.savez"}},
    {"\x0e\x03\x13\x01", {"an HDF4 file", "convert it with h4toh5"}},
    {"PAR1\x15", {"a Parquet file", to_csv}},
    {"ARROW1\0"sv, {"an Arrow or Feather file", to_csv}},
    {"SQLite format 3\0"sv, {"an SQLite database", "export a table with sqlite3 -header -csv"}},
    {"SIMPLE  =", {"a FITS file", to_npy}},
    {"# vtk DataFile", {"a VTK file", to_npy}},
    {"GGUF\x03", {"a GGUF model", "use the safetensors or ONNX file that it was made from"}},
    {"version https://git-lfs", {"a pointer of Git LFS", "fetch the file with git lfs pull"}},
    {"<?xml", {"XML", to_csv}},
    {"<!DOCTYPE", {"a web page", "download the data file itself"}},
    {"<!doctype", {"a web page", "download the data file itself"}},
    {"\xd0\xcf\x11\xe0", {"an Excel workbook", workbook.way_out}},
    {"\x80\x02", pickle},
    {"\x80\x03", pickle},
    {"\x80\x04", pickle},
    {"\x80\x05", pickle},
    {"X\n\0\0\0"sv, r_data},
    {"RDX2\nX\n", r_data},
    {"RDX3\nX\n", r_data},
    {"\x89PNG", image},
    {"\xff\xd8\xff", image},
    {"II*\0"sv, image},
    {"MM\0*"sv, image},
    {"\xff\xfe", wide_text},
    {"\xfe\xff", wide_text},
    {"{\"", json_text},
    {"{\n", json_text},
    {"{\r\n", json_text},
    {"[{", json_text},
    {"[[", json_text},
    {"[\n", json_text},
    {"1AY&SY", {"compressed with bzip2", unpack_it}, 4},
    {"\xfd\x37zXZ", {"compressed with xz", unpack_it}},
    {"\x28\xb5\x2f\xfd", {"compressed with zstd", unpack_it}},
    {"7z\xbc\xaf", {"a 7-Zip archive", unpack_it}},
    {"ustar\0"sv, {"a tar archive", "unpack it"}, 257},
    {"ustar  \0"sv, {"a tar archive", "unpack it"}, 257},
};

/// Formats of several files, by one that they always have.
constexpr std::pair<std::string_view, Foreign> telling_files[] = {
    {".zarray", zarr},
    {".zgroup", zarr},
    {".zattrs", zarr},
    {"zarr.json", zarr},
    {"model.weights.h5", keras},
    {"[Content_Types].xml", workbook},
    {"content.xml", workbook},
    {"saved_model.pb", {"a TensorFlow SavedModel", "convert it to ONNX with tf2onnx"}},
    {"model.safetensors.index.json",
     {"a Hugging Face model in shards",
      "save it as one file with model.save_pretrained(folder, max_shard_size='1000GB')"}},
    {"pytorch_model.bin.index.json",
     {"a Hugging Face model in shards of pickles",
      "save it as one safetensors file with model.save_pretrained(folder, "
      "max_shard_size='1000GB')"}},
};

[[noreturn]] void refuse_as(const Foreign& format, const std::string& path) {
  fail<InputError>("{}: this is {}, which Glia does not read; {}", path, format.what,
                   format.way_out);
}

/// `torch.save` writes a ZIP file that starts with its pickle, or before version 1.6 a bare pickle
/// of a magic number.
bool is_pytorch_pickle(std::string_view start) {
  constexpr std::size_t name_length_at = 26, name_at = 30;
  if (start.starts_with("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46")) return true;
  if (!start.starts_with("PK\x03\x04") || start.size() < name_at) return false;
  return start.substr(name_at, static_cast<std::uint8_t>(start[name_length_at]))
      .ends_with("/data.pkl");
}

/// A bulletin's heading may come first. The eighth byte is the edition.
bool is_grib(std::string_view start) {
  const std::size_t at = start.find("GRIB");
  return at < 100 && at + 7 < start.size() && (start[at + 7] == 1 || start[at + 7] == 2);
}

}  // namespace

void refuse_foreign_file(Source& source) {
  const std::string_view start = source.peek(512);
  if (is_pytorch_pickle(start)) {
    source.refuse(
        "this is a pickle of PyTorch's, which only Python can read. Convert a state_dict with:\n"
        "  import torch, safetensors.torch\n"
        "  safetensors.torch.save_file({{name: value.contiguous().clone() for name, value in "
        "torch.load({}, map_location='cpu').items()}}, 'model.safetensors')",
        json_string(source.name()));
  }
  if (source.name().ends_with(".keras")) refuse_as(keras, source.name());
  if (is_grib(start)) refuse_as(grib, source.name());
  refuse_foreign_member(source.name(), source.name());
  for (const auto& [bytes, format, position] : magics) {
    if (start.substr(std::min(position, start.size())).starts_with(bytes))
      refuse_as(format, source.name());
  }
}

void refuse_foreign_member(const std::string& path, const std::string& member) {
  for (const auto& [name, format] : telling_files) {
    if (std::filesystem::path(member).filename() == name) refuse_as(format, path);
  }
}

void refuse_foreign_folder(const std::string& path) {
  std::error_code error;
  for (const auto& [name, format] : telling_files) {
    if (std::filesystem::exists(std::filesystem::path(path) / name, error)) refuse_as(format, path);
  }
}

}  // namespace glia::io
