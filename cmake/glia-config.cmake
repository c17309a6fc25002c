# `find_package(glia)` gives glia::glia, whose dependencies are all private.
# `find_package(glia COMPONENTS mpi)` also gives glia::mpi.
include(${CMAKE_CURRENT_LIST_DIR}/glia-core.cmake)

foreach(component IN LISTS glia_FIND_COMPONENTS)
  if(component STREQUAL "mpi" AND EXISTS ${CMAKE_CURRENT_LIST_DIR}/glia-mpi.cmake)
    include(CMakeFindDependencyMacro)
    find_dependency(MPI COMPONENTS CXX)
    include(${CMAKE_CURRENT_LIST_DIR}/glia-mpi.cmake)
    set(glia_mpi_FOUND TRUE)
  elseif(glia_FIND_REQUIRED_${component})
    string(TOUPPER ${component} option)
    set(glia_FOUND FALSE)
    set(glia_NOT_FOUND_MESSAGE
        "This Glia has no component '${component}': it was built without GLIA_WITH_${option}.")
  endif()
endforeach()
