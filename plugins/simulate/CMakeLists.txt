kiln_add_plugin(simulate plugin.cpp job.cpp marching.cpp ring.cpp nbody.cpp cascade.cpp acoustics.cpp)
