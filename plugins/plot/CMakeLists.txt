find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(CAIRO QUIET IMPORTED_TARGET cairo)
endif()
if(NOT CAIRO_FOUND)
  message(WARNING "The plot plugin is left out: it needs pkg-config and libcairo2-dev")
  return()
endif()

kiln_add_plugin(plot canvas.cpp cells.cpp colors.cpp data.cpp figure.cpp heatmap.cpp histogram.cpp images.cpp line.cpp
                plugin.cpp scale.cpp scatter.cpp)
target_link_libraries(kiln_plot PRIVATE PkgConfig::CAIRO)
