#pragma once

#include "expr/graph/graph.hpp"

namespace kiln::expr {

// Whether its dtype and the ops that made it keep every element of an integer node at least 0 and below `end`.
bool is_surely_below(NodeRef node, std::int64_t end);

}  // namespace kiln::expr
