find_package(CLI11 REQUIRED)

# The workloads use the public API alone. Choosing an instruction set is internal.
add_executable(glia-bench)
glia_sources(glia-bench .)
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)  # As for the command.
target_link_libraries(glia-bench PRIVATE glia_program glia_internal CLI11::CLI11 ${CMAKE_DL_LIBS})

if(GLIA_WITH_FORTRAN)
  add_executable(glia-bench-calls calls/main.cpp calls/calls.f90)
  target_link_libraries(glia-bench-calls PRIVATE glia::fortran)
endif()
