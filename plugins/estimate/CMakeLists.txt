kiln_add_plugin(estimate plugin.cpp problems.cpp optimal.cpp least_squares.cpp)
