#pragma once

#include <glia/tensor_map.hpp>

#include <gtest/gtest.h>

namespace glia::test {

/// Whether an exported file, read again, gives these outputs to 1e-5. If ONNX_EXPORTS names a
/// folder, the file and the arrays are copied there for tools/onnx/check_exports.py.
::testing::AssertionResult reproduces(const std::string& path, const TensorMap& inputs,
                                      const TensorMap& outputs);

}  // namespace glia::test
