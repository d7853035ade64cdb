#include "expr/graph/rewrite.hpp"

#include <algorithm>

namespace kiln::expr {

NodeRef with_inputs(Graph& graph, NodeRef node, Nodes inputs) {
    if (inputs == node->inputs) return node;
    if (node->op == Op::Result) return inputs[0]->results.at(node->attrs[0]);
    Node copy{node->op, node->dtype, node->shape, std::move(inputs), node->attrs, node->weak};
    if (node->results.empty()) return graph.add(std::move(copy));
    std::vector<Node> types;
    for (const NodeRef result : node->results) types.push_back(type_like(result));
    return graph.add_with_results(std::move(copy), std::move(types))[0]->inputs[0];
}

Nodes rewrite(Graph& graph, const Nodes& roots, const std::function<NodeRef(NodeRef, NodeRef)>& change) {
    NodeMap changed;
    const auto latest = [&](Nodes nodes) {
        for (NodeRef& node : nodes) node = changed.at(node);
        return nodes;
    };
    for (const NodeRef node : needed_by(roots))
        changed[node] = change(node, with_inputs(graph, node, latest(node->inputs)));
    return latest(roots);
}

Nodes substitute(Graph& graph, const Nodes& roots, const NodeMap& replacements) {
    return rewrite(graph, roots, [&](NodeRef old, NodeRef rebuilt) {
        const auto found = replacements.find(old);
        return found == replacements.end() ? rebuilt : found->second;
    });
}

std::unordered_map<NodeRef, Nodes> users_of(const Nodes& nodes, const Nodes& roots) {
    std::unordered_map<NodeRef, Nodes> users;
    for (const NodeRef node : nodes)
        for (const NodeRef input : node->inputs) users[input].push_back(node);
    for (const NodeRef root : roots) users[root].push_back(nullptr);
    return users;
}

}  // namespace kiln::expr
