find_package(CLI11 REQUIRED)

# The workloads use the public API alone. Choosing an instruction set is internal.
add_executable(glia-bench main.cpp measure.cpp products.cpp workloads.cpp)
target_link_libraries(glia-bench PRIVATE glia_internal CLI11::CLI11 ${CMAKE_DL_LIBS})
