#pragma once

#include "onnx/export/wires.hpp"

namespace glia::onnx {

/// Whether the tensors have elements, and the same ones.
bool are_same_constant(const Tensors& twins);

/// A tensor that a function made outside any operation, as each probe has it.
Wire write_constant(Wiring& wiring, const Tensors& twins);

}  // namespace glia::onnx
