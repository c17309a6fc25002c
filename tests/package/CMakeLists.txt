# A user's project. run.cmake builds it against an installed Glia.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

find_package(glia 0.1 REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE glia::glia)

if(WITH_MPI)
  find_package(glia 0.1 REQUIRED COMPONENTS mpi)
  add_executable(ranks ../mpirun/programs/lone_loss.cpp)
  target_link_libraries(ranks PRIVATE glia::mpi)
endif()
