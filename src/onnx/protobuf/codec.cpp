#include "onnx/protobuf/codec.hpp"

extern "C" const glia::onnx::Codec glia_onnx_codec{glia::onnx::decode, glia::onnx::encode};
