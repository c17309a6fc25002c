#pragma once

#include "signature/fields.hpp"

// Fields that have different axes, laid over each other by the names of those.
namespace glia {

/// For each of these axes of `frame`, the axis of the field that runs along it, or -1. Empty if
/// their sizes differ, or if they have no names and the field has not all of them in that place.
std::optional<Axes> axes_along(const Field& field, const Field& frame, const Axes& axes);
/// The axes of a sample that are not among `places`, which `axes_along` gives.
Axes other_axes(const Shape& sample, const Axes& places);

/// Samples as [samples, other axes flattened, places...], with a size of 1 where a place is -1.
Tensor on_grid(const Tensor& samples, const Axes& places);
/// The way back, to samples of that shape. Where a place is -1 it takes the first entry.
Tensor off_grid(Tensor block, const Shape& sample, const Axes& places);

}  // namespace glia
