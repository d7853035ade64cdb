#include <algorithm>
#include <unordered_set>

#include "expr/transforms/transforms.hpp"

namespace kiln::expr {
namespace {

// Whether a small change in an inexact operand can change the node by a step.
bool is_stepped(NodeRef node) {
    switch (node->op) {
    case Op::Floor:
    case Op::Ceil:
    case Op::Trunc:
    case Op::Rint:
    case Op::Sign:
    case Op::CopySign:
    case Op::FloorDivide:
    case Op::Remainder:
    case Op::Fmod:
    case Op::Atan2: return true;
    case Op::Divide: return node->inputs[1]->op == Op::Absolute;
    case Op::IsNan:
    case Op::IsInf: return false;
    default: return !is_inexact(node->dtype);
    }
}

// What a node's value is made from. A check's fault is no part of that.
Nodes sources_of(NodeRef node, const std::map<std::int64_t, NodeRef>& loops) {
    const bool ends_loop = node->op == Op::Result && node->inputs[0]->op == Op::Loop;
    if (node->op == Op::Loop || stops_gradient(node)) return {};
    if (node->op == Op::Checked) return {node->inputs[0]};
    if (!ends_loop && !(node->op == Op::Carried && loops.contains(node->attrs[0]))) return operands_of(node);
    const LoopParts loop(ends_loop ? node->inputs[0] : loops.at(node->attrs[0]));
    const std::int64_t slot = node->attrs[ends_loop ? 0 : 2];
    return {loop.starts[slot], loop.nexts[slot], loop.starts[0], loop.nexts[0], loop.count};
}

}  // namespace

bool may_jump(const Nodes& marks, const Nodes& outputs) {
    const Nodes nodes = needed_by(outputs);
    std::map<std::int64_t, NodeRef> loops;
    for (const NodeRef node : nodes)
        if (node->op == Op::Loop) loops[node->attrs[0]] = node;
    std::unordered_set<NodeRef> moving(marks.begin(), marks.end()), jumping;
    for (std::size_t known = 0;
         std::exchange(known, moving.size() + jumping.size()) != moving.size() + jumping.size();) {
        for (const NodeRef node : nodes) {
            for (const NodeRef source : sources_of(node, loops)) {
                if (jumping.contains(source) || (moving.contains(source) && is_stepped(node))) jumping.insert(node);
                if (moving.contains(source) && is_inexact(node->dtype)) moving.insert(node);
            }
        }
    }
    return std::ranges::any_of(outputs, [&](NodeRef output) { return jumping.contains(output); });
}

}  // namespace kiln::expr
