cmake_minimum_required(VERSION 3.25)
project(Tilewright VERSION 0.1.0 LANGUAGES C CXX)

option(TILEWRIGHT_TESTS "Build the C++ tests" ${PROJECT_IS_TOP_LEVEL})
option(TILEWRIGHT_PYTHON "Build the Python package, which needs nanobind and NumPy" OFF)
option(TILEWRIGHT_LLVM "Generate code for CPUs, which needs LLVM" ON)
option(TILEWRIGHT_STATIC_LLVM "Link LLVM statically, with its symbols hidden" ON)
option(TILEWRIGHT_WORKER_ONLY "Build only tilewright-worker, which needs no compiler where it runs" OFF)
option(TILEWRIGHT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/toolchain.cmake)
include(cmake/runtime.cmake)
if(TILEWRIGHT_WORKER_ONLY)
  return()
endif()
include(cmake/dependencies.cmake)
include(cmake/export.cmake)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/src/(cli/[^/]*|worker/main\\.cpp)$")
list(REMOVE_ITEM core_sources ${runtime_sources} ${export_runtime_sources})
if(TILEWRIGHT_LLVM)
  list(FILTER core_sources EXCLUDE REGEX "/src/codegen/cpu/without_llvm\\.cpp$")
  # Never linked, but built and linted so that it keeps up with its headers.
  add_library(tilewright_without_llvm OBJECT src/codegen/cpu/without_llvm.cpp)
  target_include_directories(tilewright_without_llvm PRIVATE src)
  target_link_libraries(tilewright_without_llvm PRIVATE fmt::fmt)
else()
  list(FILTER core_sources EXCLUDE REGEX "/src/codegen/cpu/[^/]*$")
  list(APPEND core_sources src/codegen/cpu/without_llvm.cpp)
endif()
add_library(tilewright_core STATIC ${core_sources})
# isl comes first, since a shared LLVM exports another version of it.
target_link_libraries(tilewright_core PUBLIC tilewright_runtime
                      PRIVATE tilewright_isl tilewright_llvm tilewright_protozero SQLite::SQLite3
                              nlohmann_json::nlohmann_json)

set_source_files_properties(src/compile/record_key.cpp PROPERTIES
                            COMPILE_DEFINITIONS TILEWRIGHT_VERSION="${PROJECT_VERSION}")

# What a program links to use the public headers, which are all that it sees.
file(GLOB public_sources CONFIGURE_DEPENDS src/api/*.cpp src/builder/*.cpp src/graph/*.cpp src/ops/*.cpp
     src/onnx/*.cpp src/onnx/operators/*.cpp)
set_source_files_properties(${public_sources} PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/include)
# For the installed library, which exports what cmake/public_symbols.map names of these.
list(FILTER public_sources EXCLUDE REGEX "/src/onnx/(operators/)?[^/]*$")
set_source_files_properties(${public_sources} PROPERTIES COMPILE_OPTIONS -fvisibility=default)
add_library(tilewright_public INTERFACE)
add_library(Tilewright::tilewright ALIAS tilewright_public)
target_include_directories(tilewright_public INTERFACE include)
target_compile_features(tilewright_public INTERFACE cxx_std_20)
target_link_libraries(tilewright_public INTERFACE $<LINK_ONLY:tilewright_core>)

# The native executable and the Python package's console script both call this library.
file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
list(FILTER cli_sources EXCLUDE REGEX "/main\\.cpp$")
add_library(tilewright_cli STATIC ${cli_sources})
target_compile_definitions(tilewright_cli PRIVATE TILEWRIGHT_VERSION="${PROJECT_VERSION}")
target_link_libraries(tilewright_cli PUBLIC tilewright_core PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(tilewright src/cli/main.cpp)
target_link_libraries(tilewright PRIVATE tilewright_cli)
add_dependencies(tilewright tilewright-worker)
add_executable(Tilewright::command ALIAS tilewright)
include(cmake/TilewrightAddLibrary.cmake)

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD AND NOT TILEWRIGHT_SANITIZE)
  include(cmake/install.cmake)
endif()

if(TILEWRIGHT_PYTHON)
  add_subdirectory(python)
endif()

if(TILEWRIGHT_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/stand_in)
  add_executable(softmax_example examples/softmax.cpp)
  target_link_libraries(softmax_example PRIVATE Tilewright::tilewright)
  add_test(NAME softmax_example COMMAND softmax_example)
  set_tests_properties(softmax_example PROPERTIES PASS_REGULAR_EXPRESSION "}\n0.09 0.24 0.67 0.33 0.33 0.33 \n$")
endif()
