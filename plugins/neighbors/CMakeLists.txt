kiln_add_plugin(neighbors plugin.cpp job.cpp distances.cpp search.cpp kmeans.cpp words.cpp vectors_file.cpp)
