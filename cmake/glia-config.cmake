# `find_package(glia)` gives glia::glia, for C++ and C, whose dependencies are all private.
# The components `mpi` and `fortran` give glia::mpi and glia::fortran.
include(${CMAKE_CURRENT_LIST_DIR}/glia-core.cmake)
include(CMakeFindDependencyMacro)

foreach(component IN LISTS glia_FIND_COMPONENTS)
  if(NOT component STREQUAL "core" AND EXISTS ${CMAKE_CURRENT_LIST_DIR}/glia-${component}.cmake)
    # A C or Fortran project links MPI for its own language.
    if(component STREQUAL "mpi" AND CMAKE_CXX_COMPILER_LOADED)
      find_dependency(MPI COMPONENTS CXX)
    endif()
    include(${CMAKE_CURRENT_LIST_DIR}/glia-${component}.cmake)
    set(glia_${component}_FOUND TRUE)
  elseif(glia_FIND_REQUIRED_${component})
    string(TOUPPER ${component} option)
    set(glia_FOUND FALSE)
    set(glia_NOT_FOUND_MESSAGE
        "This Glia has no component '${component}': it was built without GLIA_WITH_${option}.")
  endif()
endforeach()
