# Each folder here is one test program, named after the source folder that it covers.
find_package(GTest REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.cpp)
foreach(source ${test_sources})
  cmake_path(GET source PARENT_PATH folder)
  if(NOT TARGET ${folder}_test)
    add_executable(${folder}_test)
    target_link_libraries(${folder}_test PRIVATE tilewright_core GTest::gmock GTest::gtest_main)
    target_compile_definitions(${folder}_test PRIVATE TILEWRIGHT_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
    add_test(NAME ${folder} COMMAND ${folder}_test)
  endif()
  target_sources(${folder}_test PRIVATE ${source})
endforeach()
target_link_libraries(public_test PRIVATE Tilewright::tilewright)

# scripts/fuzz links it. Here it is built and linted, so that it keeps up with its headers.
add_library(fuzz_readers OBJECT ../fuzz/readers.cpp)
target_link_libraries(fuzz_readers PRIVATE tilewright_core Tilewright::tilewright)
target_compile_definitions(fuzz_readers PRIVATE TILEWRIGHT_WORKLOADS="")
