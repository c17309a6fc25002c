# Programs that call MPI link this. For the others libglia loads it on first use, so that they start
# on machines without MPI.
add_library(glia_mpi SHARED)
glia_sources(glia_mpi .)
glia_sources(glia_mpi ../../../bindings/c/mpi)
target_include_directories(glia_mpi PRIVATE ../.. ../../../bindings)
add_library(glia::mpi ALIAS glia_mpi)
set_target_properties(glia_mpi PROPERTIES EXPORT_NAME mpi)
glia_shared_library(glia_mpi)
target_link_libraries(glia_mpi PUBLIC glia $<TARGET_NAME_IF_EXISTS:MPI::MPI_CXX> PRIVATE fmt::fmt)

set_property(SOURCE ../world.cpp TARGET_DIRECTORY glia PROPERTY COMPILE_DEFINITIONS
             GLIA_MPI_MODULE="$<TARGET_SONAME_FILE_NAME:glia_mpi>")
add_dependencies(glia_plugins glia_mpi)
