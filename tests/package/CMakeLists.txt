# A user's project. run.cmake builds it against an installed Glia.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

find_package(glia 0.1 REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE glia::glia)
