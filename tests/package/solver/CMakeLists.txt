# A user's project without C++. run.cmake builds it against an installed Glia.
cmake_minimum_required(VERSION 3.25)
project(solver C)

find_package(glia 0.0 REQUIRED)  # Any later release will do.
add_executable(in_c main.c)
target_link_libraries(in_c PRIVATE glia::glia)

if(WITH_FORTRAN)
  enable_language(Fortran)
  find_package(glia 0.1 REQUIRED COMPONENTS fortran)
  add_executable(in_fortran ../../fortran/module_test.f90)
  target_link_libraries(in_fortran PRIVATE glia::fortran)
endif()
