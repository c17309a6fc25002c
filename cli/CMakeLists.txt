find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)

add_executable(glia_command)
glia_sources(glia_command .)
set_target_properties(glia_command PROPERTIES OUTPUT_NAME glia)
target_link_libraries(glia_command PRIVATE glia glia_plugins fmt::fmt CLI11::CLI11)
target_compile_definitions(glia_command PRIVATE GLIA_VERSION="${PROJECT_VERSION}")

# Parsing a command line gains nothing from optimisation, which would double the time to build it.
target_compile_options(glia_command PRIVATE -O0)
