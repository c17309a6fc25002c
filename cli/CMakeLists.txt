find_package(CLI11 REQUIRED)

glia_sources(sources .)
add_executable(glia_command ${sources})
set_target_properties(glia_command PROPERTIES OUTPUT_NAME glia)
target_link_libraries(glia_command PRIVATE glia_internal CLI11::CLI11)
target_compile_definitions(glia_command PRIVATE GLIA_VERSION="${PROJECT_VERSION}")

# Parsing a command line gains nothing from optimisation, which would double the time to build it.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
