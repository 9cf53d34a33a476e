# opgen_generate(SPECS <folder or file> [OUTPUT_DIRECTORY <folder>])
#
# Generates a library and adds its target, <library>::<library>. Which files there are depends on
# the specs, so this happens when CMake configures, and a change to the specs configures again.
# opgen replaces only files that differ, so only those are compiled again.

find_program(OPGEN_EXECUTABLE opgen REQUIRED
  HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../bin" "${CMAKE_CURRENT_LIST_DIR}/../../../Scripts")

function(opgen_generate)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "SPECS;OUTPUT_DIRECTORY" "")
  if(NOT arg_SPECS OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Usage: opgen_generate(SPECS <folder or file> [OUTPUT_DIRECTORY <folder>])")
  endif()
  if(NOT arg_OUTPUT_DIRECTORY)
    string(MAKE_C_IDENTIFIER "generated_${arg_SPECS}" arg_OUTPUT_DIRECTORY)
  endif()
  cmake_path(ABSOLUTE_PATH arg_SPECS NORMALIZE OUTPUT_VARIABLE specs)
  cmake_path(ABSOLUTE_PATH arg_OUTPUT_DIRECTORY BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
    NORMALIZE OUTPUT_VARIABLE output)

  string(MD5 unique "${output}")
  string(SUBSTRING "${unique}" 0 8 unique)
  set(binary "${CMAKE_CURRENT_BINARY_DIR}/opgen_${unique}")

  # The CMake project is part of target c. Naming it makes opgen refuse specs that have none.
  execute_process(
    COMMAND "${OPGEN_EXECUTABLE}" generate "${specs}" -o "${output}" --target c --target cpp
      --depfile "${binary}.d"
    RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "opgen could not generate from ${specs}")
  endif()

  # The depfile ends in a line "source:" for each source, under a name that fits in a CMake list.
  file(READ "${binary}.d" rules)
  string(REGEX MATCHALL "[^\n]+:\n" rules "${rules}")
  foreach(rule IN LISTS rules)
    string(REGEX REPLACE "\\\\|:\n" "" source "${rule}")
    string(REPLACE "$$" "$" source "${source}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${source}")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${OPGEN_EXECUTABLE}")
  add_subdirectory("${output}" "${binary}")
endfunction()
