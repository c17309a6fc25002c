// Follows the grammar in the NetCDF classic format's specification. Sizes are doubles, which a
// damaged header cannot overflow.
#include "io/hdf5/classic_size.hpp"

#include <netcdf.h>

#include <array>
#include <cmath>
#include <cstring>
#include <vector>

namespace glia::io {
namespace {

class ClassicLayout {
 public:
  ClassicLayout(int file, int format)
      : file_(file),
        count_(format == NC_FORMAT_CDF5 ? 8 : 4),
        offset_(format == NC_FORMAT_CLASSIC ? 4 : 8) {
    nc_inq(file, &dimensions_, &variables_, nullptr, &record_dimension_);
  }

  double size() {
    const double magic = tag, list_head = tag + count_;
    double total = magic + count_ + 2 * list_head + attributes_size(NC_GLOBAL);
    for (int dimension = 0; dimension < dimensions_; ++dimension) {
      nc_inq_dimname(file_, dimension, name_.data());
      total += name_size() + count_;
    }
    std::vector<double> in_record;
    for (int variable = 0; variable < variables_; ++variable) {
      nc_type type = NC_BYTE;
      int rank = 0;
      nc_inq_var(file_, variable, name_.data(), &type, &rank, nullptr, nullptr);
      total += name_size() + count_ * (rank + 2) + tag + offset_;
      total += attributes_size(variable);
      std::vector<int> axes(rank);
      nc_inq_vardimid(file_, variable, axes.data());
      double bytes = size_of(type);
      for (const int axis : axes) bytes *= axis == record_dimension_ ? 1 : length_of(axis);
      if (rank > 0 && axes[0] == record_dimension_) {
        in_record.push_back(bytes);
      } else {
        total += padded(bytes);
      }
    }
    for (const double bytes : in_record) {
      total += (in_record.size() == 1 ? bytes : padded(bytes)) * length_of(record_dimension_);
    }
    // Some writers leave out the last padding.
    return total - (tag - 1);
  }

 private:
  static constexpr double tag = 4;
  static double padded(double bytes) { return std::ceil(bytes / tag) * tag; }

  double name_size() const { return count_ + padded(std::strlen(name_.data())); }

  double length_of(int dimension) const {
    std::size_t length = 0;
    nc_inq_dimlen(file_, dimension, &length);
    return length;
  }

  double size_of(nc_type type) const {
    std::size_t bytes = 0;
    nc_inq_type(file_, type, nullptr, &bytes);
    return bytes;
  }

  double attributes_size(int variable) {
    int attributes = 0;
    nc_inq_varnatts(file_, variable, &attributes);
    double total = tag + count_;
    for (int attribute = 0; attribute < attributes; ++attribute) {
      nc_type type = NC_BYTE;
      std::size_t length = 0;
      nc_inq_attname(file_, variable, attribute, name_.data());
      nc_inq_att(file_, variable, name_.data(), &type, &length);
      total += name_size() + tag + count_ + padded(length * size_of(type));
    }
    return total;
  }

  int file_;
  /// The bytes of a count, and of a position in the file.
  double count_, offset_;
  int dimensions_ = 0, variables_ = 0, record_dimension_ = -1;
  std::array<char, NC_MAX_NAME + 1> name_{};
};

}  // namespace

double least_classic_size(int file) {
  int format = 0;
  nc_inq_format(file, &format);
  if (format == NC_FORMAT_NETCDF4 || format == NC_FORMAT_NETCDF4_CLASSIC) return 0;
  return ClassicLayout(file, format).size();
}

}  // namespace glia::io
