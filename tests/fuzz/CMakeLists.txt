# scripts/fuzz builds this with Clang, whose libFuzzer needs every source instrumented.
cmake_minimum_required(VERSION 3.25)
project(TilewrightFuzz C CXX)

set(TILEWRIGHT_LLVM OFF CACHE BOOL "")
set(TILEWRIGHT_SANITIZE ON CACHE BOOL "")
add_compile_options(-fsanitize=fuzzer-no-link)
add_subdirectory(../.. tilewright EXCLUDE_FROM_ALL)

add_executable(fuzz readers.cpp)
target_compile_features(fuzz PRIVATE cxx_std_20)
target_compile_definitions(fuzz PRIVATE TILEWRIGHT_WORKLOADS="${Tilewright_SOURCE_DIR}/benchmarks/workloads.tw")
target_compile_options(fuzz PRIVATE -fsanitize=address,undefined -fno-sanitize-recover=all)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer,address,undefined)
target_link_libraries(fuzz PRIVATE tilewright_core Tilewright::tilewright)
