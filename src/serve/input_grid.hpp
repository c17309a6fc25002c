#pragma once

#include "io/array_file.hpp"
#include "io/netcdf_writer.hpp"
#include "signature/fields.hpp"

namespace glia::serve {

/// Where the samples of one file lie.
struct GridFile {
  std::shared_ptr<const io::ArrayFile> file;
  /// An input in it, or empty.
  std::string variable;
  /// The last varies fastest. There are none if the file is one sample.
  Names sample_dims;
  Shape sizes;
};

/// The dimensions and coordinates of a model's input files, as one NetCDF file is to have them.
/// The files are joined along the first sample dimension in which they differ.
class InputGrid {
 public:
  /// Throws unless the files can be joined. Without any, the samples lie along one plain dimension.
  InputGrid(std::vector<GridFile> files, std::int64_t samples, const std::string& plain_name);
  /// For a forecast from one file. `times` is a coordinate that takes the place of the file's, as
  /// the first sample dimension.
  InputGrid(GridFile start, LabelledArray times);

  const Names& sample_dims() const { return sample_dims_; }
  const Shape& sizes() const { return sizes_; }
  /// The dimensions of the input, in its order.
  const Names& order() const { return order_; }
  /// The first box of a run of samples, along the sample dimensions.
  io::Box box_at(std::int64_t first, std::int64_t most) const;
  /// Another dimension's size, if the files have it, with any coordinates and labels.
  std::optional<std::pair<std::int64_t, Signature::Axis>> find_axis(const std::string& name) const;

  /// Adds the coordinates along these dimensions, with their bounds, to a header that has the
  /// outputs. Throws unless the files agree in them.
  void add_coordinates(const std::set<std::string>& dimensions, io::NetcdfHeader& header);
  void write_coordinates(io::NetcdfWriter& writer) const;

 private:
  struct Coordinate {
    /// What the files call it, and the variable that has its units.
    std::string stored, parent;
    io::NetcdfHeader::Variable variable;
    /// The axis along which the files follow each other.
    std::optional<std::size_t> joined_axis = {};
  };

  const io::ArrayFile& first() const { return *files_[0].file; }
  const std::string& joined_dim() const { return sample_dims_[joined_]; }
  void survey();
  std::string resolve(const std::string& name) const;
  std::optional<Coordinate> describe(const std::string& stored, const std::string& parent) const;
  io::NetcdfHeader::Variable* declare(Coordinate coordinate, io::NetcdfHeader& header);
  /// Of the coordinate that was declared last.
  void declare_bounds(const Coordinate& coordinate, io::NetcdfHeader& header);
  void join(Coordinate& coordinate) const;
  Tensor read(const Coordinate& coordinate, const io::ArrayFile& file, const io::Box& box) const;
  [[noreturn]] void refuse(const io::ArrayFile& file, const std::string& cause) const;

  std::vector<GridFile> files_;
  Names sample_dims_, order_;
  Shape sizes_;
  /// The sample dimension along which the files follow each other, and where each begins and ends.
  std::size_t joined_ = 0;
  std::vector<std::int64_t> starts_;
  LabelledArray times_;
  /// For each dimension of the first file, an array of numbers that has it, and the axis there.
  std::map<std::string, std::pair<std::string, std::size_t>> dimensions_;
  /// Its variables that may locate others. The input's own come with their dimension, for HDF5.
  std::map<std::string, std::string> candidates_;
  std::string grid_mapping_;
  bool has_grid_mapping_ = false;
  std::vector<Coordinate> coordinates_;
};

/// With '_' for what NetCDF does not take in a name.
std::string netcdf_name(std::string name);

}  // namespace glia::serve
