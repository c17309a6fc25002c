# pip's build installs the missing Debian packages as `make` does, but only for root, since it cannot
# ask for a password, and only if the user has not named another source of libraries.
execute_process(COMMAND id -u OUTPUT_VARIABLE user OUTPUT_STRIP_TRAILING_WHITESPACE)
if(user STREQUAL "0" AND EXISTS /usr/bin/apt-get AND "$ENV{CONDA_PREFIX}$ENV{CMAKE_PREFIX_PATH}" STREQUAL "")
  # pip's PYTHONPATH is not for apt's scripts. If this fails, `find_package` names what is missing.
  execute_process(COMMAND env -u PYTHONPATH make packages WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endif()
