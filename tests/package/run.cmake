# Installs Glia from BUILD into SCRATCH, moves it, and uses it there as a user would.

function(run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY ${SCRATCH} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(REMOVE_RECURSE ${SCRATCH})
file(MAKE_DIRECTORY ${SCRATCH})
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${SCRATCH}/installed)
file(RENAME ${SCRATCH}/installed ${SCRATCH}/moved)

run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR} -B consumer -G ${GENERATOR}
    -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_CXX_FLAGS=-O2 -DCMAKE_PREFIX_PATH=${SCRATCH}/moved
    -DWITH_MPI=${WITH_MPI} -DMPI_CXX_COMPILER=${MPI_COMPILER})
run(${CMAKE_COMMAND} --build consumer)
run(${SCRATCH}/consumer/consumer)
if(WITH_MPI)
  run(${SCRATCH}/consumer/ranks 0)
endif()
run(${SCRATCH}/moved/bin/glia inspect model.safetensors)
file(REMOVE_RECURSE ${SCRATCH})
