find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS driver/*.cpp)
add_executable(kiln_driver ${sources})
set_target_properties(kiln_driver PROPERTIES OUTPUT_NAME kiln INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
target_link_libraries(kiln_driver PRIVATE kiln::kiln Boost::headers CLI11::CLI11 fmt::fmt)
file(GLOB files CONFIGURE_DEPENDS new_plugin/*)
kiln_embed(kiln_driver new_plugin_files.inc ${files})
install(TARGETS kiln_driver COMPONENT runtime)
file(GLOB pipelines CONFIGURE_DEPENDS *.yaml *.kiln)
install(FILES ${pipelines} DESTINATION "${CMAKE_INSTALL_DATADIR}/kiln/samples" COMPONENT runtime)
install(DIRECTORY data DESTINATION "${CMAKE_INSTALL_DATADIR}/kiln/samples" COMPONENT runtime)

add_executable(host host.cpp)
target_link_libraries(host PRIVATE kiln::kiln)

if(KILN_WITH_CUDA AND NOT SKBUILD)
  add_executable(own_stream own_stream.cpp)
  target_link_libraries(own_stream PRIVATE kiln::kiln CUDA::cudart_static)
endif()

if(KILN_TESTS)
  # So that the linters see what `kiln new-plugin` writes.
  add_library(new_plugin_sources OBJECT EXCLUDE_FROM_ALL new_plugin/plugin.cpp new_plugin/test.cpp)
  set_target_properties(new_plugin_sources PROPERTIES UNITY_BUILD OFF)
  target_link_libraries(new_plugin_sources PRIVATE kiln::kiln)
endif()
