kiln_add_plugin(pursuit plugin.cpp problem.cpp greedy.cpp shrinkage.cpp learning.cpp spannogram.cpp)
