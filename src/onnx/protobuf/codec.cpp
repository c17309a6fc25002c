#include "onnx/protobuf/codec.hpp"

extern "C" GLIA_PRIVATE_API const glia::onnx::FileCodec glia_onnx_codec{glia::onnx::decode,
                                                                        glia::onnx::encode};
