#pragma once

#include "onnx/export/probes.hpp"
#include "onnx/file.hpp"

namespace glia::onnx {

/// Compares a file with `exact`, which was written for the odd size alone. If they differ, the file
/// is made to refuse so short an axis. It throws if the example's axis is no longer.
void check_odd_size(File& file, const File& exact, const OddSize& odd);

}  // namespace glia::onnx
