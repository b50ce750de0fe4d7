# The runtime of exported libraries, as object files inside Tilewright: so `tilewright build` needs no compiler. They end
# up in users' programs, and so take none of this build's flags.

set(runtime_folder ${PROJECT_BINARY_DIR}/export)
set(runtime_flags -std=c++20 -O2 -fPIC -Wall -Wextra -Wno-missing-field-initializers -fvisibility=hidden -fno-exceptions
    -fno-rtti -fno-stack-protector -U_FORTIFY_SOURCE -ffp-contract=off -ffunction-sections -fdata-sections)
file(MAKE_DIRECTORY ${runtime_folder})

# export_runtime(NAME COMPILER FLAGS ... SOURCES ... KEEP ...) makes NAME.o, with what the symbols in KEEP need.
function(export_runtime name compiler)
  cmake_parse_arguments(PARSE_ARGV 2 own "" "" "FLAGS;SOURCES;KEEP")
  set(whole ${runtime_folder}/${name}.o)
  set_property(SOURCE src/export/runtime_objects.cpp APPEND PROPERTY OBJECT_DEPENDS ${whole})
  if(NOT compiler)
    add_custom_command(OUTPUT ${whole} COMMAND ${CMAKE_COMMAND} -E rm -f ${whole}
                       COMMAND ${CMAKE_COMMAND} -E touch ${whole} VERBATIM)
    return()
  endif()
  if(compiler STREQUAL CMAKE_CXX_COMPILER AND CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    # Clang otherwise refuses a `throw` even in a template that is never used.
    list(APPEND own_FLAGS -fexceptions -fignore-exceptions)
  endif()
  set(parts)
  foreach(source export/runtime/call export/runtime/fork_handlers support/scalar_type ${own_SOURCES})
    cmake_path(GET source FILENAME stem)
    set(part ${runtime_folder}/${name}-${stem}.o)
    list(APPEND parts ${part})
    add_custom_command(OUTPUT ${part} DEPFILE ${part}.d DEPENDS src/${source}.cpp VERBATIM
                       COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${compiler} ${runtime_flags} ${own_FLAGS}
                               -I${PROJECT_SOURCE_DIR}/src -MD -MF ${part}.d -c ${PROJECT_SOURCE_DIR}/src/${source}.cpp
                               -o ${part})
  endforeach()
  list(TRANSFORM own_KEEP PREPEND -Wl,-u,)
  add_custom_command(OUTPUT ${whole} DEPENDS ${parts} VERBATIM
                     COMMAND ${compiler} -r -nostdlib -Wl,--gc-sections,-S,-u,tilewright_enter ${own_KEEP} ${parts} -lgcc
                             -o ${whole})
endfunction()

set(flags_x86_64 -march=x86-64)
set(flags_aarch64 -march=armv8-a -mno-outline-atomics)
foreach(architecture x86_64 aarch64)
  if(architecture STREQUAL CMAKE_SYSTEM_PROCESSOR)
    set(compiler ${CMAKE_CXX_COMPILER})
    export_runtime(cuda ${compiler} FLAGS ${flags_${architecture}}
                   SOURCES export/runtime/cuda_session export/runtime/run_cuda)
  else()
    find_program(TILEWRIGHT_CROSS_COMPILER ${architecture}-linux-gnu-g++
                 DOC "A C++ compiler for ${architecture}, without which `tilewright build` cannot cross-compile")
    set(compiler ${TILEWRIGHT_CROSS_COMPILER})
  endif()
  export_runtime(cpu_${architecture} ${compiler} FLAGS ${flags_${architecture}}
                 SOURCES export/runtime/default_pool export/runtime/run_cpu export/runtime/simple_math
                         runtime/sleeper runtime/thread_pool
                 KEEP nearbyintf nearbyint floorf floor ceilf ceil fminf fmin fmaxf fmax)
endforeach()
set_property(SOURCE src/export/runtime_objects.cpp PROPERTY COMPILE_DEFINITIONS
             TILEWRIGHT_RUNTIME_FOLDER="${runtime_folder}")

# Never built: it gives these files their entries in compile_commands.json, for the linter and for editors.
file(GLOB export_runtime_sources CONFIGURE_DEPENDS src/export/runtime/*.cpp)
add_library(tilewright_export_runtime OBJECT EXCLUDE_FROM_ALL ${export_runtime_sources})
target_include_directories(tilewright_export_runtime PRIVATE src)
