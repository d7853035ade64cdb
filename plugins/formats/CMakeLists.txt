kiln_add_plugin(formats arrays.cpp files.cpp matrix_market.cpp missing.cpp picture.cpp plugin.cpp)

# Builds SOURCE... if pkg-config finds one of the modules. Otherwise missing.cpp refuses the format.
function(kiln_optional_format name modules package)
  pkg_search_module(FORMAT_${name} QUIET IMPORTED_TARGET ${modules})
  if(FORMAT_${name}_FOUND)
    target_sources(kiln_formats PRIVATE ${ARGN})
    target_link_libraries(kiln_formats PRIVATE PkgConfig::FORMAT_${name})
    target_compile_definitions(kiln_formats PRIVATE KILN_WITH_${name})
  else()
    message(STATUS "kiln: without ${package}, this build cannot read or write ${name} files")
  endif()
endfunction()

find_package(PkgConfig REQUIRED)
kiln_optional_format(HDF5 "hdf5-serial;hdf5" libhdf5-dev
                     hdf5_library.cpp hdf5_dataset.cpp hdf5_loading.cpp hdf5_saving.cpp)
kiln_optional_format(SAFETENSORS nlohmann_json nlohmann-json3-dev safetensors.cpp)
kiln_optional_format(PNG libpng libpng-dev png.cpp)
kiln_optional_format(JPEG libjpeg libjpeg-dev jpeg.cpp)
kiln_optional_format(WAV sndfile libsndfile1-dev wav.cpp)
