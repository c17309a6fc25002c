find_package(fmt REQUIRED)

# Under the driver's name, it also meets the back end's need for that library.
add_library(cuda_emulator SHARED)
glia_sources(cuda_emulator .)
set_target_properties(cuda_emulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                               LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(cuda_emulator PRIVATE ../..)
target_link_libraries(cuda_emulator PRIVATE glia_cuda_headers fmt::fmt ${CMAKE_DL_LIBS})
target_compile_features(cuda_emulator PRIVATE cxx_std_20)
target_compile_options(cuda_emulator PRIVATE -O2)

set(kernel_compiler
    ${CMAKE_CXX_COMPILER} -std=c++20 -w -pipe -shared -fPIC -fvisibility=hidden -fwrapv -nostdlib
    -DGLIA_EMULATED_KERNEL "-include '${CMAKE_CURRENT_SOURCE_DIR}/device.hpp'"
    "-I'${PROJECT_SOURCE_DIR}/src/cuda/kernels'" "-I'${PROJECT_SOURCE_DIR}/src/ir'")
list(JOIN kernel_compiler " " kernel_compiler)
target_compile_definitions(cuda_emulator PRIVATE KERNEL_COMPILER="${kernel_compiler}"
                                                 NVRTC_LIBRARY="$<TARGET_FILE:CUDA::nvrtc>")

# clang-tidy looks for its settings beside the unity source.
configure_file(.clang-tidy .clang-tidy COPYONLY)
