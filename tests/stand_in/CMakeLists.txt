add_library(stand_in_opencl MODULE opencl.cpp)
target_include_directories(stand_in_opencl PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(stand_in_opencl SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})

# A stand-in for NVIDIA's driver, on which tests/python/test_cuda_driver.py runs what a GPU would. It needs the CUDA
# toolkit's headers and its NVRTC; without them those tests are skipped.
set(cuda_roots ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda)
find_path(CUDA_HEADER_DIR cuda.h PATHS ${cuda_roots} PATH_SUFFIXES include)
find_library(NVRTC_LIBRARY NAMES nvrtc libnvrtc.so.13 PATHS ${cuda_roots} PATH_SUFFIXES lib64 lib)
if(NOT CUDA_HEADER_DIR OR NOT NVRTC_LIBRARY)
  return()
endif()

add_library(stand_in_driver SHARED declarations.cpp machine.cpp devices.cpp code.cpp streams.cpp memory.cpp
            contexts.cpp)
target_include_directories(stand_in_driver SYSTEM PRIVATE ${CUDA_HEADER_DIR})
target_link_libraries(stand_in_driver PRIVATE tilewright_core)
set_target_properties(stand_in_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

add_library(stand_in_nvrtc MODULE nvrtc.cpp)
target_include_directories(stand_in_nvrtc SYSTEM PRIVATE ${CUDA_HEADER_DIR})
target_link_libraries(stand_in_nvrtc PRIVATE ${NVRTC_LIBRARY})
