#pragma once

#include "jit/plan.hpp"

namespace kiln::jit {

// Whether a GPU settles a Scatter's collisions by atomics.
inline bool adds_atomically(NodeRef node) {
    return expr::Collision(node->attrs[0]) == expr::Collision::Add && kind_of(node->dtype) == expr::Integer &&
           size_of(node->dtype) >= 4;
}

// On a GPU, many items for few totals go to several copies of those, which are then added up. Gives the new outputs.
Nodes spread_atomics(expr::Graph& graph, const Nodes& outputs, const Target& target);

}  // namespace kiln::jit
