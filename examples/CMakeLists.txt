add_custom_target(examples)

function(glia_example name library)
  add_executable(example_${name} ${name}.cpp)
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(example_${name} PRIVATE ${library})
  add_dependencies(examples example_${name})
endfunction()

foreach(name burgers channel char_gpt climate_columns cora custom_layer darcy lennard_jones lorenz96
    neural_ode robertson seq2seq unet)
  glia_example(${name} glia::glia)
endforeach()
if(GLIA_WITH_MPI)
  glia_example(split_field glia::mpi)
endif()
if(GLIA_WITH_FORTRAN AND GLIA_WITH_HDF5)
  find_package(OpenMP QUIET COMPONENTS Fortran)
endif()
if(OpenMP_Fortran_FOUND)
  add_executable(example_emulate_columns emulate_columns.f90)
  set_target_properties(example_emulate_columns PROPERTIES OUTPUT_NAME emulate_columns)
  target_link_libraries(example_emulate_columns PRIVATE glia::fortran OpenMP::OpenMP_Fortran)
  add_dependencies(examples example_emulate_columns)
endif()
if(GLIA_WITH_MPI AND GLIA_WITH_FORTRAN)
  find_package(MPI QUIET COMPONENTS Fortran)
endif()
if(MPI_Fortran_HAVE_F08_MODULE)
  add_executable(example_learn_closure learn_closure.f90)
  set_target_properties(example_learn_closure PROPERTIES OUTPUT_NAME learn_closure)
  target_link_libraries(example_learn_closure PRIVATE glia::fortran glia::mpi MPI::MPI_Fortran)
  add_dependencies(examples example_learn_closure)
endif()

# CMake 3.25 does not know C++20 for CUDA, so nvcc is called by hand.
if(GLIA_WITH_CUDA AND CUDAToolkit_NVCC_EXECUTABLE)
  add_custom_command(
    OUTPUT own_kernels.o DEPENDS own_kernels.cu DEPFILE own_kernels.d
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -std=c++20 --extended-lambda
            -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=[sm_90,compute_90]
            -Xcompiler=-fPIC -I${PROJECT_SOURCE_DIR}/include -MD -MF own_kernels.d
            -c ${CMAKE_CURRENT_SOURCE_DIR}/own_kernels.cu -o own_kernels.o
    VERBATIM)
  add_executable(example_own_kernels ${CMAKE_CURRENT_BINARY_DIR}/own_kernels.o)
  set_target_properties(example_own_kernels PROPERTIES OUTPUT_NAME own_kernels LINKER_LANGUAGE CXX)
  target_link_libraries(example_own_kernels PRIVATE glia::glia CUDA::cudart_static)
  add_dependencies(examples example_own_kernels)
endif()
