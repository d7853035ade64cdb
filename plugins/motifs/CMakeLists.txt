kiln_add_plugin(motifs plugin.cpp fasta.cpp sequences.cpp)
