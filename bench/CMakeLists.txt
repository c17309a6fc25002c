find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)

add_executable(glia-bench main.cpp workloads.cpp)
target_link_libraries(glia-bench PRIVATE glia::glia CLI11::CLI11 fmt::fmt)
