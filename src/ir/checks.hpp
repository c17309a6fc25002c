#pragma once

#include <glia/tensor.hpp>

#include "core/fail.hpp"

#include <string_view>

// Checks of arguments. Each throws an error that starts with the name of the `operation`.
namespace glia::ir {

/// Refuses negative sizes, and more elements than memory can address.
void check_shape(std::string_view operation, const Shape& shape);
/// `axis` counted from the front, among the axes of `shape` and `extra` new ones.
std::int64_t check_axis(std::string_view operation, std::int64_t axis, const Shape& shape,
                        std::int64_t extra = 0);
/// The same for several axes, of which none may repeat.
Shape check_axes(std::string_view operation, const Shape& axes, const Shape& shape);
void check_floating(std::string_view operation, const Tensor& x);
void check_same_dtype(std::string_view operation, const Tensor& a, const Tensor& b);
/// The shape that both broadcast to.
Shape broadcast_shapes(std::string_view operation, const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);

}  // namespace glia::ir

template <>
struct fmt::formatter<glia::AxisIndex> : fmt::formatter<std::int64_t> {};
