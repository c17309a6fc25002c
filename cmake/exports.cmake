# libglia exports what include/glia declares, under the symbol version GLIA_<major>.<minor>, and
# hides the rest. Only src/private_exports.txt adds to that, under GLIA_PRIVATE.

# Appends patterns for the mangled names of a function, or of a class and its members.
function(glia_export patterns name)
  string(REPLACE "::" ";" parts ${name})
  set(mangled "")
  foreach(part IN LISTS parts)
    string(LENGTH ${part} length)
    string(APPEND mangled ${length}${part})
  endforeach()
  set(${patterns} "${${patterns}}  _ZN${mangled}*; _ZN[KO]${mangled}*; _ZT?N${mangled}E;\n" PARENT_SCOPE)
endfunction()

# Hides all of a library's symbols but those that match these patterns.
function(glia_version_script target public private)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
  set(version GLIA_${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  file(CONFIGURE OUTPUT ${script} CONTENT
       "${version} {\nglobal:\n${public}local: *;\n};\nGLIA_PRIVATE {\n${private}};\n")
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

set(public "  glia_*;\n")
foreach(scope "" 2nn 4dist 5check 6memory)
  string(APPEND public "  _ZN4glia${scope}[a-z][a-zA-Z]E*;\n")  # Operators.
endforeach()
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/glia/*.hpp)
foreach(header IN LISTS headers)
  file(READ ${header} text)
  string(REPLACE "[[nodiscard]] " "" text "${text}")
  # What a namespace declares starts in the first column.
  string(REGEX MATCHALL "\nnamespace [a-z:]+" scopes "${text}")
  string(REGEX MATCHALL "\n(class|struct) [A-Za-z0-9]+ [f:{]" classes "${text}")
  string(REGEX MATCHALL "\n([A-Za-z][A-Za-z0-9_:<>,&* ]* )?[a-z_0-9]+\\(" functions "${text}")
  list(TRANSFORM scopes REPLACE "\nnamespace (glia)?(::)?" "glia::")
  list(TRANSFORM classes REPLACE "\n[a-z]+ ([^ ]+) ." "\\1")
  list(TRANSFORM functions REPLACE ".*[\n ]([a-z_0-9]+)\\(" "\\1")
  list(FILTER scopes EXCLUDE REGEX "::(ir|io)$")
  list(TRANSFORM scopes REPLACE "::$" "")
  foreach(scope IN LISTS scopes)
    foreach(name IN LISTS classes functions)
      glia_export(public ${scope}::${name})
    endforeach()
  endforeach()
endforeach()

set(private "")
set(private_list ${PROJECT_SOURCE_DIR}/src/private_exports.txt)
file(STRINGS ${private_list} lines REGEX "^[^#]")
string(REPLACE " " ";" names "${lines}")
foreach(name IN LISTS names)
  glia_export(private ${name})
endforeach()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers} ${private_list})
if(NOT GLIA_FUZZ)  # Fuzz targets call what they need, and are never installed.
  glia_version_script(glia "${public}" "${private}")
endif()
