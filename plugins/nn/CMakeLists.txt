kiln_add_plugin(nn plugin.cpp model.cpp samples.cpp fit.cpp predict.cpp)
