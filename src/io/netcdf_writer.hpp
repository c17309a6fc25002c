#pragma once

#include <glia/files.hpp>

#include "core/output_file.hpp"

#include <map>

namespace glia::io {

/// All of a NetCDF file but its numbers.
struct NetcdfHeader {
  /// As a `LabelledArray`. Its type gives the sizes of its dimensions.
  struct Variable {
    std::string name;
    TensorType type;
    std::vector<std::string> dimensions = {};
    Config attributes = {};
    std::optional<std::vector<std::string>> texts = {};
  };

  std::vector<Variable> variables;
  Config attributes = {};
};

/// Bytes at their positions in a file. Where they overlap, the later ones count.
using FilePieces = std::vector<std::pair<std::uint64_t, std::string>>;

/// A file in which the numbers of each variable are one run that is still to be written.
struct NetcdfLayout {
  FilePieces metadata;
  std::vector<std::uint64_t> offsets;
};

/// Writes a NetCDF-4 file box by box, in any order.
class GLIA_PRIVATE_API NetcdfWriter {
 public:
  /// Throws an `InputError` for a header that NetCDF cannot hold.
  NetcdfWriter(const std::string& path, NetcdfHeader header);
  ~NetcdfWriter();

  /// The part of a variable that begins at `start`.
  void write(const std::string& name, const Shape& start, const Tensor& values);
  /// Replaces the file. Throws unless the variables got all their elements.
  void commit();

 private:
  struct Storage {
    TensorType type;
    std::optional<double> fill;
    std::uint64_t offset = 0;
    std::int64_t written = 0;
  };

  std::string path_;
  std::map<std::string, Storage> variables_;
  OutputFile file_;
};

/// Whether a variable, a dimension or an attribute may be called so.
bool is_netcdf_name(const std::string& name);

}  // namespace glia::io
