set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
  find_program(CCACHE ccache)
  if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    # With relative paths, checkouts in different folders share their cached objects.
    # The sloppiness lets it cache what has a precompiled header.
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
                                    CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
  endif()
endif()

# Designated initialisers leave fields out on purpose. Sizes are signed, and loops compare them
# with those of containers.
set(glia_warnings
  "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers;-Wno-sign-compare>"
  "$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:-Wall;-std=f2008>")
add_compile_options("${glia_warnings}")

if(GLIA_SANITIZE)
  # The three that are left out take a third of the build, and ASan finds nearly all that they would.
  add_compile_options(-fsanitize=address,undefined -fno-sanitize=null,object-size,vptr
                      -fno-sanitize-recover=all)
  # Watching the scopes of temporaries takes GCC a quarter of the rest. Its warnings about
  # instrumented code are often false.
  add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-sanitize-address-use-after-scope;-w>")
  add_link_options(-fsanitize=address,undefined)
  # Kernels that this machine cannot run would teach nothing.
  include(CheckSourceRuns)
  check_source_runs(C "int main(void) { return __builtin_cpu_supports(\"avx512vl\") != 0; }" GLIA_LACKS_AVX512)
  if(GLIA_LACKS_AVX512)
    add_compile_definitions("HWY_BROKEN_TARGETS=(HWY_AVX2-1)")  # All better ones.
  endif()
elseif(NOT CMAKE_CXX_FLAGS MATCHES sanitize)
  # A plug-in that needs a hidden symbol then fails to link, and not only to load.
  string(APPEND CMAKE_MODULE_LINKER_FLAGS " -Wl,--no-undefined")
endif()
if(GLIA_FUZZ AND GLIA_SANITIZE)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# A folder is one translation unit, which builds from scratch, and lints, about twice as fast.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()

# Adds the C++ sources in a folder to a target.
function(glia_sources target folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  target_sources(${target} PRIVATE ${sources})
  string(MAKE_C_IDENTIFIER ${folder} group)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
endfunction()

# A library exports what the headers mark. Its soname is that of the C API, which later releases
# keep. C++ symbols carry the release, so a C++ program is refused by a library that it does not fit.
function(glia_shared_library target)
  set(c_api_version 1)
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                        SOVERSION ${c_api_version})
  if(NOT GLIA_WHEEL)  # A wheel would hold a copy for each symbolic link.
    set_target_properties(${target} PROPERTIES VERSION ${c_api_version}.${PROJECT_VERSION})
  endif()
  if(GLIA_FUZZ)  # Fuzz targets call what they need, and are never installed.
    set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET default)
  endif()
  set(script ${CMAKE_CURRENT_BINARY_DIR}/symbols.map)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/symbols.map.in ${script} @ONLY)
  # It stays loaded, since threads run its code when they end.
  target_link_options(${target} PRIVATE LINKER:--version-script=${script},-z,nodelete)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()
