kiln_add_plugin(itemsets plugin.cpp apriori.cpp baskets.cpp bitsets.cpp reading.cpp rules.cpp tree.cpp)
