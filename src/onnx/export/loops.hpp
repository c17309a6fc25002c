#pragma once

#include "onnx/export/primitives.hpp"

#include <functional>

namespace glia::onnx {

/// Writes a `loop` as a "Loop". `write_round` writes one round of it, from its inputs to its
/// results.
std::vector<Wire> write_loop(
    Wiring& wiring, const Twins& node, const std::vector<Wire>& inputs,
    const std::function<std::vector<Wire>(const std::vector<Wire>&)>& write_round);

}  // namespace glia::onnx
