#pragma once

#include "signature/fields.hpp"

// Whether the arrays that were found are the ones that are wanted. Each is described as a field,
// and each fault is an `InputError` that gives both sides.
namespace glia {

/// For each wanted field, its position among those found. It goes by name, and by position only
/// where a side has no names and nothing suggests another order.
std::vector<std::size_t> match_names(std::span<const Field> wanted, std::span<const Field> found);

/// Requires the shape, the dimensions, the coordinates and the units, as far as both sides have
/// them. `origin` is where the array was found, and `owner` has the wanted field.
void require_match(const Field& wanted, const Field& found, const std::string& origin,
                   const std::string& owner = "the model");

/// For two variables of the same samples, which need not share all axes: requires those that they
/// share in one order, and each with its coordinates in one order.
void require_same_order(const std::string& origin, std::span<const Signature::Axis> axes,
                        const std::string& other, std::span<const Signature::Axis> others);

}  // namespace glia
