find_package(PkgConfig REQUIRED)
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)

# Clang leaves the sanitizers' functions for the program to provide.
target_link_options(kiln PRIVATE "LINKER:-z,undefs")
# Away from the plugins' manifests, which every new runtime would read.
set_target_properties(kiln PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

# The one plugin that fuzzed pipelines can name. Its op has an input of each type.
add_library(kiln_probe MODULE ../support/probe.c)
target_link_libraries(kiln_probe PRIVATE kiln::kiln)
set_target_properties(kiln_probe PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/kiln/plugins/probe")
configure_file(probe.yaml kiln/plugins/probe/plugin.yaml COPYONLY)

add_executable(kiln_fuzz parsers.cpp)
target_link_libraries(kiln_fuzz PRIVATE kiln::kiln PkgConfig::ZIP)
target_link_options(kiln_fuzz PRIVATE -fsanitize=fuzzer)
add_dependencies(kiln_fuzz kiln_probe)
