#pragma once

#include "onnx/element_types.hpp"
#include "onnx/file.hpp"

#include <onnx/onnx_pb.h>

namespace glia::onnx {

namespace proto = ::ONNX_NAMESPACE;

File decode(std::string_view bytes, const TensorReader& read);
std::string encode(const File& file);

}  // namespace glia::onnx
