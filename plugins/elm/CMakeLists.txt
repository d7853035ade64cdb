kiln_add_plugin(elm data.cpp layer.cpp model.cpp plugin.cpp selection.cpp targets.cpp visualize.cpp)
