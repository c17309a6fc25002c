# libglia loads this when it first meets an ONNX file, so other programs never pay for protobuf.
# Of ONNX's library it takes only the messages, which are the same for all opsets.
add_library(glia_onnx MODULE)
glia_sources(glia_onnx .)
set_target_properties(glia_onnx PROPERTIES OUTPUT_NAME glia_onnx-${PROJECT_VERSION})
target_include_directories(glia_onnx PRIVATE ../..)
target_link_libraries(glia_onnx PRIVATE glia fmt::fmt ${onnx_messages})

target_compile_definitions(glia PRIVATE GLIA_ONNX_MODULE="$<TARGET_FILE_NAME:glia_onnx>")
target_compile_definitions(glia_internal INTERFACE GLIA_WITH_ONNX)
add_dependencies(glia_plugins glia_onnx)
