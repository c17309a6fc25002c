#pragma once

#include "serve/input_grid.hpp"

namespace glia::serve {

/// A NetCDF file of predictions that lie on the grid of their inputs.
class NetcdfOutput {
 public:
  struct Array {
    /// Its name, units and axes count. Unless its `rows` are the first input's, it is not on the
    /// grid.
    Field field;
    /// Of all its rows.
    TensorType type;
    Config attributes = Config::table();
  };

  /// `inputs` are the model's. Throws unless the grid's files agree in the coordinates.
  NetcdfOutput(const std::string& path, InputGrid grid, const std::vector<Field>& inputs,
               const std::vector<Array>& arrays, Config attributes = {});

  /// Some rows of an array, which are counted through the grid's files. NaN becomes a fill value.
  void write(const std::string& name, std::int64_t first, const Tensor& rows);
  void commit() { file_->commit(); }

 private:
  struct Placement {
    std::string name;
    bool is_on_grid;
    /// For each axis in the file, the sample dimension, or after those the axis of a sample.
    Shape axes;
  };

  InputGrid grid_;
  std::map<std::string, Placement> placements_;
  std::unique_ptr<io::NetcdfWriter> file_;
};

/// As far as both have coordinates or labels. One of them may have been rounded to float32.
bool are_at_same_places(const Signature::Axis& a, const Signature::Axis& b);

/// The dimension for an axis that has no name. A spread or a quantile has its target's.
std::string unnamed_axis(const Field& field, std::size_t axis);

}  // namespace glia::serve
