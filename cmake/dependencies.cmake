find_package(CLI11 REQUIRED)
find_package(SQLite3 REQUIRED)

find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
add_library(tilewright_protozero INTERFACE)
target_include_directories(tilewright_protozero SYSTEM INTERFACE ${PROTOZERO_INCLUDE_DIR})

find_path(ISL_INCLUDE_DIR isl/ctx.h REQUIRED)
find_library(ISL_LIBRARY isl REQUIRED)
add_library(tilewright_isl INTERFACE)
target_include_directories(tilewright_isl SYSTEM INTERFACE ${ISL_INCLUDE_DIR})
target_link_libraries(tilewright_isl INTERFACE ${ISL_LIBRARY})

add_library(tilewright_llvm INTERFACE)
if(NOT TILEWRIGHT_LLVM)
  return()
endif()
find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19/lib/cmake/llvm)
target_include_directories(tilewright_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
if(TILEWRIGHT_STATIC_LLVM)
  llvm_map_components_to_libnames(llvm_libraries passes x86codegen x86desc x86info
                                  aarch64codegen aarch64desc aarch64info)
  target_link_libraries(tilewright_llvm INTERFACE ${llvm_libraries})
  # Exported LLVM symbols would clash with the other LLVMs of a Python process (numba's, PoCL's).
  target_link_options(tilewright_llvm INTERFACE LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:--as-needed)
else()
  target_link_libraries(tilewright_llvm INTERFACE LLVM)
endif()
