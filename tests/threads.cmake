# The tests that ThreadSanitizer runs: those with threads, and the kernels as Clang builds them.
# LLVM's Archer tells it of OpenMP's barriers, and its shadow memory needs fixed addresses.
file(REAL_PATH ${OpenMP_omp_LIBRARY} runtime)
cmake_path(GET runtime PARENT_PATH runtime_folder)
find_library(ARCHER_LIBRARY archer HINTS ${runtime_folder} REQUIRED)
add_custom_target(thread_tests)

function(glia_thread_test folder filter)
  add_dependencies(thread_tests ${folder}_test)
  add_test(NAME threads_${folder}
           COMMAND setarch -R $<TARGET_FILE:${folder}_test> --gtest_brief=1 --gtest_filter=${filter}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  set_tests_properties(threads_${folder} PROPERTIES LABELS threads
                       ENVIRONMENT "TSAN_OPTIONS=ignore_noninstrumented_modules=1;OMP_TOOL_LIBRARIES=${ARCHER_LIBRARY}")
endfunction()

# ThreadSanitizer stops the other threads in a fork, so they cannot finish their calls.
glia_thread_test(c CGuest.*-*Million*:*Forked*)
glia_thread_test(compile Guest.*)
glia_thread_test(control *Threads*)
glia_thread_test(memory *Thread*)
glia_thread_test(serve *Thread*)
glia_thread_test(train Stream*:*Thread*)
glia_thread_test(reference operators.*)
glia_thread_test(cpu Team.*)
