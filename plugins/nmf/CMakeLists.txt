kiln_add_plugin(nmf nmf.cpp job.cpp data.cpp start.cpp rule.cpp stopping.cpp fit.cpp semi.cpp kernel.cpp)
