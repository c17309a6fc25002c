# libglia loads this when it first meets such a file, so other programs never pay for these
# libraries and the dozens that they need.
add_library(glia_hdf5 MODULE)
glia_sources(glia_hdf5 .)
set_target_properties(glia_hdf5 PROPERTIES OUTPUT_NAME glia_hdf5-${PROJECT_VERSION})
target_include_directories(glia_hdf5 PRIVATE ../..)
target_compile_options(glia_hdf5 PRIVATE -fopenmp-simd)
target_link_libraries(glia_hdf5 PRIVATE glia fmt::fmt hdf5::hdf5 hdf5::hdf5_hl PkgConfig::NetCDF)

target_compile_definitions(glia PRIVATE GLIA_HDF5_MODULE="$<TARGET_FILE_NAME:glia_hdf5>")
target_compile_definitions(glia_internal INTERFACE GLIA_WITH_HDF5)
add_dependencies(glia_plugins glia_hdf5)
