#pragma once

// What passes over a graph share. Nodes never change, so a pass makes new ones beside the old.

#include <unordered_map>

#include "expr/graph/graph.hpp"

namespace kiln::expr {

using NodeMap = std::unordered_map<NodeRef, NodeRef>;

// `node` with other inputs of the same types.
NodeRef with_inputs(Graph& graph, NodeRef node, Nodes inputs);
// The roots after each node that they need has been replaced by `change(the node, the node on its new inputs)`.
Nodes rewrite(Graph& graph, const Nodes& roots, const std::function<NodeRef(NodeRef, NodeRef)>& change);
Nodes substitute(Graph& graph, const Nodes& roots, const NodeMap& replacements);
// The users of each of `nodes`, once for each use. A root has a null user.
std::unordered_map<NodeRef, Nodes> users_of(const Nodes& nodes, const Nodes& roots);

}  // namespace kiln::expr
