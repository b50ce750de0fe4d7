cmake_minimum_required(VERSION 3.20)
project(Example LANGUAGES C CXX)

find_package(Tilewright 0.1 REQUIRED)

# Ahead of time: the program needs nothing of Tilewright.
tilewright_add_library(layers layers.tw --size K=3,N=2 --dynamic M)
add_executable(exported exported.c)
target_link_libraries(exported PRIVATE layers)

# At run time, through the C++ API.
add_executable(compiled compiled.cpp)
target_link_libraries(compiled PRIVATE Tilewright::tilewright)
