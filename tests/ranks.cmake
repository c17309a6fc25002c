# The tests that run as several ranks: on this machine's loopback, whatever its number of cores.
set(on_loopback
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_oob_tcp_if_include=lo
    OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_pml=ob1
    # MPI libraries keep memory to the end.
    LSAN_OPTIONS=detect_leaks=0)
set(launch ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG})

add_executable(dist_test)
glia_sources(dist_test dist)
set_target_properties(dist_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(dist_test PRIVATE test_support glia::mpi)
add_test(NAME dist COMMAND ${launch} 4 $<TARGET_FILE:dist_test> --gtest_brief=1 --gtest_filter=-Large*:Gpu*)
add_test(NAME dist_large COMMAND ${launch} 2 $<TARGET_FILE:dist_test> --gtest_filter=Large*)
set_tests_properties(dist_large PROPERTIES LABELS large)

# These launch whole programs themselves.
glia_test(mpirun)
add_executable(lone_loss mpirun/programs/lone_loss.cpp)
set_target_properties(lone_loss PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(lone_loss PRIVATE glia::mpi)
add_dependencies(mpirun_test glia_command lone_loss)
list(JOIN launch " " launch_line)
target_compile_definitions(mpirun_test PRIVATE MPIRUN="${launch_line}" LONE_LOSS="$<TARGET_FILE:lone_loss>"
                                               PROGRAMS_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
if(GLIA_BUILD_EXAMPLES)
  add_dependencies(mpirun_test example_split_field)
  target_compile_definitions(mpirun_test PRIVATE GLIA_HAS_EXAMPLES)
endif()

set_tests_properties(dist dist_large mpirun PROPERTIES ENVIRONMENT "${on_loopback}" TIMEOUT 600
                                                       RUN_SERIAL ON)
