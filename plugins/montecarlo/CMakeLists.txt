# cuRAND is loaded on first use, from NVIDIA's wheel or from the toolkit.
if(SKBUILD)
  set(KILN_PLUGIN_RPATH "$ORIGIN/../../../../../nvidia/cu${CUDAToolkit_VERSION_MAJOR}/lib")
endif()
list(APPEND KILN_PLUGIN_RPATH ${CUDAToolkit_LIBRARY_DIR})
kiln_add_plugin(montecarlo curand.cpp greeks.cpp integrate.cpp job.cpp paths.cpp plugin.cpp price.cpp simulation.cpp)
set_target_properties(kiln_montecarlo PROPERTIES BUILD_RPATH "${CUDAToolkit_LIBRARY_DIR}")
target_link_libraries(kiln_montecarlo PRIVATE ${CMAKE_DL_LIBS})
