#include "expr/transforms/walk.hpp"

#include <algorithm>

namespace kiln::expr {

Images Walk::images(const Nodes& roots) {
    const auto is_known = [this](NodeRef node) { return images_.contains(node); };
    for (const NodeRef node : needed_by(roots, [&](NodeRef node) { return is_known(node) || node->op == Op::Loop; })) {
        if (is_known(node) || node->op == Op::Routine) continue;
        if (node->op != Op::Loop) {
            const Nodes& operands = operands_of(node);
            bind(node, changes_any(operands) ? visit(node, images(operands)) : Image{node});
            continue;
        }
        const LoopParts loop(node);
        Nodes outside = invariants_of(loop);
        outside.insert(outside.end(), loop.starts.begin(), loop.starts.end());
        outside.push_back(loop.count);
        images(outside);
        const Images results = changes_any(outside) ? visit_loop(loop) : Images{};
        for (std::size_t slot = 0; slot < node->results.size(); ++slot)
            bind(node->results[slot], results.empty() ? Image{node->results[slot]} : results[slot]);
    }
    Images found;
    for (const NodeRef root : roots) found.push_back(images_.at(root));
    return found;
}

bool Walk::changes_any(const Nodes& nodes) {
    return std::ranges::any_of(nodes, [this](NodeRef node) {
        const Image& image = images_.at(node);
        return image.node != node || !image.tangents.empty();
    });
}

Images Walk::iterate(const LoopParts& loop, const Images& carried, NodeRef counter) {
    for (const NodeRef node : loop.body()) {
        if (loop.is_own_leaf(node))
            bind(node, node->op == Op::Counter ? Image{counter} : carried[node->attrs[2]]);
        else if (node->loops >> loop.depth != 0)
            images_.erase(node);
    }
    return images(loop.nexts);
}

NodeRef LoopBuilder::counter() const {
    return graph_.add({.op = Op::Counter, .dtype = DType::I64, .attrs = {identity_, depth_}, .weak = true});
}

NodeRef LoopBuilder::carry(NodeRef start) {
    starts_.push_back(start);
    return graph_.add(
        {Op::Carried, start->dtype, start->shape, {}, {identity_, depth_, std::ssize(starts_) - 1}, start->weak});
}

Nodes LoopBuilder::finish(NodeRef count, const Nodes& nexts) const {
    Nodes inputs{count};
    inputs.insert(inputs.end(), starts_.begin(), starts_.end());
    inputs.insert(inputs.end(), nexts.begin(), nexts.end());
    std::vector<Node> types;
    std::ranges::transform(starts_, std::back_inserter(types), type_like);
    return graph_.add_with_results({Op::Loop, DType::Bool, {}, std::move(inputs), {identity_, depth_}},
                                   std::move(types));
}

const Nodes& operands_of(NodeRef node) {
    return node->op == Op::Result && node->inputs[0]->op == Op::Routine ? node->inputs[0]->inputs : node->inputs;
}

NodeRef with_operands(Graph& graph, NodeRef node, Nodes operands) {
    if (node->op != Op::Result) return with_inputs(graph, node, std::move(operands));
    return with_inputs(graph, node, {with_inputs(graph, node->inputs[0], std::move(operands))});
}

NodeRef fitted(Graph& graph, NodeRef value, NodeRef like) {
    if (!value) value = constant(graph, {}, like->dtype, like->weak);
    return broadcast_to(graph, cast(graph, value, like->dtype, like->weak), like->shape);
}

Nodes invariants_of(const LoopParts& loop) {
    Nodes nodes = loop.body();
    std::erase_if(nodes, [&](NodeRef node) { return node->loops >> loop.depth != 0; });
    return nodes;
}

}  // namespace kiln::expr
