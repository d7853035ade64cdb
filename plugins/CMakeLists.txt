include(../cmake/kilnPlugin.cmake)
set(KILN_PLUGIN_OUTPUT "${PROJECT_BINARY_DIR}/lib/kiln/plugins")
set(KILN_PLUGIN_DESTINATION "${CMAKE_INSTALL_LIBDIR}/kiln/plugins")

file(GLOB manifests CONFIGURE_DEPENDS */plugin.yaml)
foreach(manifest IN LISTS manifests)
  get_filename_component(folder "${manifest}" DIRECTORY)
  add_subdirectory("${folder}")
endforeach()
