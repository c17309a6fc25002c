# Finds what the CUDA back end needs, and sets the option GLIA_WITH_CUDA.
find_package(CUDAToolkit 12 QUIET)
if(CUDAToolkit_FOUND)
  find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(CUDNN_LIBRARY NAMES libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR})
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(TARGET CUDA::cuda_driver AND CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY AND NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  set(has_cuda ON)
endif()

option(GLIA_WITH_CUDA "Build the back end for NVIDIA's GPUs" ${has_cuda})
if(GLIA_WITH_CUDA AND NOT has_cuda)
  message(FATAL_ERROR "GLIA_WITH_CUDA needs CUDA 12 or later, cuDNN 9 and NCCL")
endif()

if(GLIA_WITH_CUDA)
  add_library(glia_cuda_headers INTERFACE)
  target_include_directories(glia_cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS}
                                                                ${CUDNN_INCLUDE_DIR} ${NCCL_INCLUDE_DIR})
endif()
