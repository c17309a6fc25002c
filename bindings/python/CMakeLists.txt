find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3 CONFIG REQUIRED)

# The interpreter that loads the module has the rest of its symbols.
string(REPLACE -Wl,--no-undefined "" CMAKE_MODULE_LINKER_FLAGS "${CMAKE_MODULE_LINKER_FLAGS}")
nanobind_add_module(glia_python NB_SUPPRESS_WARNINGS)
glia_sources(glia_python native)
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(glia_python PRIVATE glia glia_plugins)
target_include_directories(glia_python SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})

# With this folder on Python's path, the package runs from its sources.
set(package ${PROJECT_BINARY_DIR}/python/glia)
set_target_properties(glia_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
file(CONFIGURE OUTPUT ${package}/__init__.py CONTENT [[
__path__.append("@CMAKE_CURRENT_SOURCE_DIR@/glia")
__file__ = __path__[-1] + "/__init__.py"
with open(__file__) as _source:
    exec(compile(_source.read(), __file__, "exec"))
]] @ONLY)
file(CONFIGURE OUTPUT ${package}/_version.py CONTENT "__version__ = \"${PROJECT_VERSION}\"\n")
# As in a wheel.
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${package}/lib SYMBOLIC)
