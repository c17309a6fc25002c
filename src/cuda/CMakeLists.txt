# NVRTC compiles the kernels when they are first needed, so the library holds them as text.
file(GLOB kernel_headers CONFIGURE_DEPENDS kernels/*.cuh)
list(APPEND kernel_headers ${PROJECT_SOURCE_DIR}/src/ir/elementwise_table.hpp
                           ${PROJECT_SOURCE_DIR}/src/ir/elimination.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_headers})
foreach(header ${kernel_headers})
  cmake_path(GET header FILENAME name)
  file(READ ${header} text)
  string(APPEND entries "{\"${name}\", R\"glia(${text})glia\"},\n")
endforeach()
file(CONFIGURE OUTPUT kernel_headers.inc CONTENT "@entries@" @ONLY)

# libglia loads this when a program first names a GPU.
add_library(glia_cuda MODULE)
glia_sources(glia_cuda .)
glia_sources(glia_cuda vendor)
set_target_properties(glia_cuda PROPERTIES OUTPUT_NAME glia_cuda-${PROJECT_VERSION})
target_include_directories(glia_cuda PRIVATE .. ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(glia_cuda PRIVATE glia fmt::fmt glia_cuda_headers CUDA::cuda_driver CUDA::nvrtc
                                        CUDA::cublasLt ${CUDNN_LIBRARY} ${NCCL_LIBRARY})

target_compile_definitions(glia PRIVATE GLIA_CUDA_MODULE="$<TARGET_FILE_NAME:glia_cuda>")
add_dependencies(glia_plugins glia_cuda)
