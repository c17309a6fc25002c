cmake_minimum_required(VERSION 3.25)
project(glia VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Trains neural networks and runs them inside native programs")

option(GLIA_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(GLIA_BUILD_EXAMPLES "Build the examples and glia-bench" ${PROJECT_IS_TOP_LEVEL})
option(GLIA_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
option(GLIA_WITH_MPI "Build glia::mpi, and let the programs run as several ranks" ${MPI_FOUND})
if(GLIA_WITH_MPI)
  find_package(MPI REQUIRED COMPONENTS CXX)
endif()

include(GNUInstallDirs)
include(cmake/settings.cmake)

add_subdirectory(src)
add_subdirectory(cli)
include(cmake/install.cmake)
if(GLIA_BUILD_EXAMPLES)
  add_subdirectory(bench)
  add_subdirectory(examples)
endif()
if(GLIA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
