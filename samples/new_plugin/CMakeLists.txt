cmake_minimum_required(VERSION 3.25)
project(example CXX)

find_package(kiln REQUIRED)
kiln_add_plugin(example plugin.cpp)

enable_testing()
add_executable(example_test test.cpp)
target_link_libraries(example_test PRIVATE kiln::kiln)
add_test(example_test example_test "${CMAKE_BINARY_DIR}/plugins")
