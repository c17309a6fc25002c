# The CUDA back end's tests. Each runs on the emulator, and as gpu_<name> on a real GPU, without which
# it is skipped.
add_subdirectory(cuda/emulator)

glia_test(cuda)
target_sources(cuda_test PRIVATE ../src/cuda/arguments.cpp ../bench/workloads.cpp ../bench/field.cpp)
target_include_directories(cuda_test PRIVATE ../bench)
target_compile_definitions(cuda_test PRIVATE GLIA_COMMAND="$<TARGET_FILE:glia_command>")
add_dependencies(cuda_test glia_command cuda_emulator)

add_executable(blocks_test cuda/blocks/blocks_test.cpp)
set_target_properties(blocks_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(blocks_test PRIVATE test_support cuda_emulator)
add_test(NAME blocks COMMAND blocks_test --gtest_brief=1)

set(kernel_cache GLIA_KERNEL_CACHE=${CMAKE_CURRENT_BINARY_DIR}/kernels)
set(emulated LD_PRELOAD=$<TARGET_FILE:cuda_emulator> ${kernel_cache})

foreach(folder ops reference cuda)
  set(run ${folder}_test --gtest_brief=1)
  set(place WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  add_test(NAME emulated_${folder} COMMAND ${run} --gtest_filter=Gpu*:Emulated* ${place})
  add_test(NAME gpu_${folder} COMMAND ${run} --gtest_filter=Gpu* ${place})
  set_tests_properties(emulated_${folder} PROPERTIES ENVIRONMENT "${emulated}" COST 100
                                                     FAIL_REGULAR_EXPRESSION "${skipped}")
  set_tests_properties(gpu_${folder} PROPERTIES ENVIRONMENT ${kernel_cache} SKIP_REGULAR_EXPRESSION "${skipped}")
endforeach()

# Every dtype, layout and mode.
foreach(folder ops reference)
  add_test(NAME thorough_${folder} COMMAND ${folder}_test --gtest_brief=1 --gtest_filter=Gpu*
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  set_tests_properties(thorough_${folder} PROPERTIES ENVIRONMENT "${emulated};GLIA_TEST_THOROUGH=1"
                                                     LABELS large TIMEOUT 7200)
endforeach()

if(GLIA_WITH_MPI)
  function(test_two_gpus name)
    add_test(NAME ${name} COMMAND ${launch} 2 $<TARGET_FILE:dist_test> --gtest_brief=1 --gtest_filter=Gpu*)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${on_loopback};${ARGN}" TIMEOUT 600 RUN_SERIAL ON
                                            SKIP_REGULAR_EXPRESSION "${skipped}")
  endfunction()
  test_two_gpus(emulated_nccl ${emulated})
  test_two_gpus(emulated_shared_gpu ${emulated} GLIA_EMULATOR_GPUS=1)
  test_two_gpus(emulated_gpu_aware_mpi ${emulated} GLIA_COLLECTIVES=mpi GLIA_EMULATOR_UNIFIED=1)
  test_two_gpus(gpu_ranks ${kernel_cache})
endif()
