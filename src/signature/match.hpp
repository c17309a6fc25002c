#pragma once

#include "signature/fields.hpp"

#include <map>

// Whether the arrays that were found are the ones that are wanted. Each is described as a field,
// and each fault is an `InputError` that gives both sides.
namespace glia {

/// For each wanted field, its position among those found. It goes by name, and by position only
/// where a side has no names and nothing suggests another order.
std::vector<std::size_t> match_names(std::span<const Field> wanted, std::span<const Field> found);

/// Requires the shape, the dimensions, the coordinates, the units and the classes, as far as both
/// sides have them. `origin` is where the array was found, and `owner` has the wanted field.
void require_match(const Field& wanted, const Field& found, const std::string& origin,
                   const std::string& owner = "the model");

/// Requires that the files of one variable match each other, whichever of them state what.
class FileMatcher {
 public:
  /// Coordinates may differ along the `dynamic` dimensions. Of files whose samples differ in shape,
  /// no axes are compared.
  void add(const Field& found, const std::string& origin, const Names& dynamic);

 private:
  /// The first file to state each set of things, with its origin.
  std::map<std::string, std::pair<Field, std::string>> firsts_;
};

/// For two variables of the same samples, which need not share all axes: requires those that they
/// share in one order, and at the same coordinates. Times need only run the same way.
void require_same_grid(const std::string& origin, std::span<const Signature::Axis> axes,
                       const std::string& other, std::span<const Signature::Axis> others);

/// Requires the same coordinates or labels, whatever the axes are called. `hint` ends the message.
void require_same_positions(const std::string& origin, const Signature::Axis& axis,
                            const std::string& other, const Signature::Axis& twin,
                            std::string_view hint);

}  // namespace glia
