# tilewright_add_library(NAME FILE [STATIC | SHARED] [OPTION...])
#
# Makes NAME a target to link with: the library that `tilewright build FILE --name NAME OPTION...` writes, and its header.
function(tilewright_add_library name file)
  cmake_parse_arguments(PARSE_ARGV 2 own "STATIC;SHARED" "" "")
  set(options ${own_UNPARSED_ARGUMENTS})
  # Even VERBATIM leaves this form to the build tool.
  if("${file};${options}" MATCHES "\\$\\(")
    message(FATAL_ERROR "`$(` would be expanded by the build tool: keep it out of ${name}'s file names and options.")
  endif()
  if(own_SHARED)
    set(kind SHARED)
    set(library lib${name}.so)
  else()
    set(kind STATIC)
    set(library lib${name}.a)
  endif()
  if(CMAKE_CROSSCOMPILING AND NOT options MATCHES "(^|;)--target[;=]")
    string(REGEX REPLACE "^(x86_64|AMD64)$" x86-64-v4 processor "${CMAKE_SYSTEM_PROCESSOR}")
    string(REPLACE arm64 aarch64 processor "${processor}")
    list(APPEND options --target cpu:${processor})
  endif()

  # The files that options name: in `--schedule FILE`, `--input X=FILE` or `--target A.json,B.json`.
  cmake_path(ABSOLUTE_PATH file)
  set(inputs "${file}")
  string(REGEX REPLACE "[=,]" ";" words "${options}")
  foreach(word IN LISTS words)
    cmake_path(ABSOLUTE_PATH word)
    if(EXISTS "${word}" AND NOT IS_DIRECTORY "${word}")
      list(APPEND inputs "${word}")
    endif()
  endforeach()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.tilewright")
  set(outputs "${folder}/${name}.h" "${folder}/lib${name}.a" "${folder}/lib${name}.so")
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(OUTPUT ${outputs} DEPENDS ${inputs} Tilewright::command
                     COMMAND $<TARGET_FILE:Tilewright::command> build "${file}" -o "${folder}" --name ${name} ${options}
                     WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" COMMENT "Building the kernels of ${name}" VERBATIM)
  add_custom_target(${name}_tilewright DEPENDS ${outputs})
  add_library(${name} ${kind} IMPORTED GLOBAL)
  add_dependencies(${name} ${name}_tilewright)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION "${folder}/${library}"
                        INTERFACE_INCLUDE_DIRECTORIES "${folder}")
  if(kind STREQUAL "STATIC")
    set_target_properties(${name} PROPERTIES INTERFACE_LINK_LIBRARIES m)
  endif()
endfunction()
