#pragma once

#include <glia/predictor.hpp>

// A caller's arrays that are not row-major. A plan holds the strides of its arguments, which in
// `t(column, level)` change with the count of samples. So parts pass through row-major buffers.
namespace glia::serve {

/// Whether the elements lie row-major and without gaps. No strides mean that they do.
bool is_packed(const Shape& shape, const Shape& strides);

/// Copies the elements of a strided array to row-major memory, and back.
void gather_strided(const std::byte* from, const TensorType& type, const Shape& strides,
                    std::byte* to);
void scatter_strided(const std::byte* from, const TensorType& type, const Shape& strides,
                     std::byte* to);

/// Whether they share a byte. Sections that only interleave, as two components of an array of
/// structures do, share none.
bool overlap(const Predictor::Array& a, const Predictor::Array& b);
/// False if each axis steps over all those with shorter strides, so that no element comes twice.
bool may_overlap_itself(const Predictor::Array& array);

}  // namespace glia::serve
