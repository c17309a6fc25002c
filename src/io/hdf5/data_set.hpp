#pragma once

#include "io/hdf5/library.hpp"
#include "io/hdf5/packing.hpp"

namespace glia::io {

/// An open data set of an HDF5 or NetCDF-4 file. It needs the `LibraryLock`, and keeps its file
/// open.
class DataSet {
 public:
  /// `origin` is for errors.
  DataSet(hid_t file, const std::string& name, std::string origin);

  operator hid_t() const { return set_; }
  const Shape& shape() const { return shape_; }
  /// Empty if it is in one run.
  const Shape& chunk() const { return chunk_; }
  /// Whether the writer chose what stands where nothing was written.
  bool has_own_fill() const;
  /// Whether some chunk, or all of it, was never written, or is mapped to no source.
  bool has_gaps() const;
  /// Calls `visit` with those gaps that the box touches.
  void for_each_gap(const Box& box, const std::function<void(const Box&)>& visit) const;

  /// If `marks_gaps`, those become NaN, and the dtype must be real. The box may then reach beyond
  /// the data set, as a NetCDF variable may be shorter than its unlimited dimension.
  Tensor read(const Box& box, const Packing& packing, bool marks_gaps) const;

 private:
  void require_filters() const;
  bool is_virtual() const { return H5Pget_layout(creation_) == H5D_VIRTUAL; }
  /// A selection of what no source fills in the box.
  Handle unmapped_in(const Box& box) const;

  std::string origin_;
  Handle set_, creation_;
  Shape shape_, chunk_;
};

}  // namespace glia::io
