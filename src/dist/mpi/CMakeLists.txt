add_library(glia_mpi SHARED)
glia_sources(glia_mpi .)
glia_sources(glia_mpi ../../../bindings/c/mpi)
target_include_directories(glia_mpi PRIVATE ../../../bindings)
add_library(glia::mpi ALIAS glia_mpi)
set_target_properties(glia_mpi PROPERTIES EXPORT_NAME mpi VERSION ${PROJECT_VERSION}
                                          SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_libraries(glia_mpi PUBLIC glia $<TARGET_NAME_IF_EXISTS:MPI::MPI_CXX> PRIVATE glia_internal)
