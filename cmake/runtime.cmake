# What runs compiled code, and the worker that is made of that alone. It can be cross-compiled with no library of the
# other machine's but the C++ one.
find_package(Threads REQUIRED)
# Only the headers: the ICD loader is opened at run time.
find_path(OPENCL_INCLUDE_DIR CL/cl.h REQUIRED)

file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS src/support/*.cpp src/expr/scalar.cpp src/target/*.cpp
     src/runtime/*.cpp src/sim/*.cpp src/worker/*.cpp)
list(FILTER runtime_sources EXCLUDE REGEX "/main\\.cpp$")
add_library(tilewright_runtime STATIC ${runtime_sources})
target_include_directories(tilewright_runtime PUBLIC src)
target_link_libraries(tilewright_runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# GCC 12's vectoriser drops the rounding from a pair of double-to-float-to-double conversions, on which these depend.
file(GLOB rounding_sources CONFIGURE_DEPENDS src/program/*.cpp src/expr/scalar.cpp)
set_source_files_properties(${rounding_sources} PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)

add_executable(tilewright-worker src/worker/main.cpp)
target_link_libraries(tilewright-worker PRIVATE tilewright_runtime)

if(TILEWRIGHT_WORKER_ONLY)
  find_path(FMT_INCLUDE_DIR fmt/format.h REQUIRED)
  find_path(JSON_INCLUDE_DIR nlohmann/json.hpp REQUIRED)
  # After the compiler's own folders, since this machine's C library may be in the same one.
  foreach(folder ${OPENCL_INCLUDE_DIR} ${FMT_INCLUDE_DIR} ${JSON_INCLUDE_DIR})
    target_compile_options(tilewright_runtime PUBLIC -idirafter${folder})
  endforeach()
  target_compile_definitions(tilewright_runtime PUBLIC FMT_HEADER_ONLY)
  target_link_options(tilewright-worker PRIVATE -static-libstdc++ -static-libgcc)
else()
  find_package(fmt REQUIRED)
  find_package(nlohmann_json REQUIRED)
  target_include_directories(tilewright_runtime SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
  target_link_libraries(tilewright_runtime PUBLIC fmt::fmt PRIVATE nlohmann_json::nlohmann_json)
endif()
