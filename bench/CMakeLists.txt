add_executable(bench_call call.cpp)
target_link_libraries(bench_call PRIVATE kiln::kiln)
