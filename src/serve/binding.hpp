#pragma once

#include <glia/predictor.hpp>

#include "signature/codec.hpp"

// A caller's arrays and tensors as the fields of a signature. Each fault is an `InputError`.
namespace glia::serve {

using Tensors = std::vector<Tensor>;
using Array = Predictor::Array;
using Arrays = Predictor::Arrays;

/// Tensors that hold all fields of a side.
struct Bound {
  /// In a line, there is one tensor, and each of its rows has the fields one after another.
  enum class Form : std::uint8_t { fields, ports, line };

  Form form;
  Tensors tensors;
};

/// As `wrap` of row-major memory that has been checked, in half the time.
Tensor borrowed(const void* data, const Shape& shape, DType dtype);
/// Borrows the arrays' memory.
Bound bind_arrays(const Side& side, const Arrays& arrays);
/// Takes a tensor for each field or port, or one for a line.
Bound bind_tensors(const Side& side, Tensors tensors);

/// A tensor for each port.
Tensors joined(const Side& side, const Bound& bound);
/// Whether the fields have fixed shapes and the same rows.
bool makes_line(const Side& side);
/// From a tensor for each port to the one tensor of a line.
Tensor in_line(const Side& side, const Tensors& ports);

/// Stands for all fields in a line.
constexpr std::int64_t all_fields = -1;
/// The position of the field that the array holds, or `all_fields`.
std::int64_t field_in(const Array& array, const Side& side);

/// Throws unless the array can take a result of this shape.
void require_room(const Array& array, const Shape& result);
/// Throws if an output has no memory, or overlaps any other array.
void require_writable(const Arrays& outputs, const Arrays& inputs);

}  // namespace glia::serve
