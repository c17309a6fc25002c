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

/// Stands for all fields in a line.
constexpr std::int64_t all_fields = -1;

/// What a derivative is multiplied by: a tensor for each of some fields, or one for a line.
struct Direction {
  bool is_line() const { return positions[0] == all_fields; }

  std::vector<std::int64_t> positions;
  Tensors tensors;
};
/// What errors call those of a tangent and of an adjoint.
constexpr std::string_view change_role = "change of the input",
                           gradient_role = "gradient by the output";

/// As `wrap` of row-major memory that has been checked, in half the time.
Tensor borrowed(const void* data, const Shape& shape, DType dtype);
/// Borrows the arrays' memory.
Bound bind_arrays(const Side& side, const Arrays& arrays);
/// Takes a tensor for each field or port, or one for a line.
Bound bind_tensors(const Side& side, Tensors tensors);
Direction bind_direction(const Side& side, const Arrays& arrays, std::string_view role);
Direction bind_direction(const Side& side, const TensorMap& tensors, std::string_view role);

/// A tensor for each port.
Tensors joined(const Side& side, const Bound& bound);
/// A tensor for each field.
Tensors separated(const Side& side, const Bound& bound);
/// Whether the fields have fixed shapes and the same rows.
bool makes_line(const Side& side);
/// The one tensor of a line.
Tensor in_line(const Side& side, const Bound& bound);

/// The position of the field that the array holds, or `all_fields`.
std::int64_t field_in(const Array& array, const Side& side);

/// False for indices, labels and categories.
bool has_derivative(const Side& side, std::size_t position);
/// Throws if a field has none. A line may hold such fields.
void require_derivative(const Side& side, std::int64_t position);

/// Throws unless `given` has the samples of `wanted`, with their elements in the same order.
void require_shape(std::string_view role, std::string_view name, const Shape& given,
                   const Shape& wanted);
/// Throws if an output has no memory, or overlaps any other array.
void require_writable(const Arrays& outputs, std::initializer_list<const Arrays*> inputs);

}  // namespace glia::serve
