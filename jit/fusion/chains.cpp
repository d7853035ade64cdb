// Chains such as (v / (w @ h)) @ h.T, in blocks. Each block's result builds on the one before, which is what keeps the
// planner from holding all the blocks at once.

#include <algorithm>
#include <map>
#include <set>

#include "expr/graph/build.hpp"
#include "expr/graph/rewrite.hpp"
#include "jit/fusion/products.hpp"

namespace kiln::jit {
namespace {

using expr::Op;

constexpr std::int64_t most_blocks = 256;
// A node that does not follow a cut axis either adds up over it, or needs all of it at once.
constexpr int folds = -1, needs_all = -2;

// The axis of a view that is exactly `axis` of its source.
int axis_in_view(NodeRef view, int axis) {
    const expr::IndexMap map(*view);
    int found = needs_all;
    for (std::size_t r = 0; r < view->rank(); ++r) {
        if (map.step(axis, r) == 0) continue;
        if (found >= 0 || map.step(axis, r) != 1 || view->shape[r] != view->inputs[0]->shape[axis]) return needs_all;
        found = int(r);
    }
    for (int other = 0; found >= 0 && other < int(map.source_rank()); ++other)
        if (other != axis && map.step(other, found) != 0) return needs_all;
    return found;
}

// A product stands for its routine here, so its operands are the routine's.
const Nodes& operands_of(NodeRef node) { return is_product(node) ? node->inputs[0]->inputs : node->inputs; }

// What becomes, in `node`, of `axis` of its operand number `position`.
int follow(NodeRef node, std::size_t position, int axis) {
    if (is_product(node)) return node->rank() != 2 ? needs_all : axis == int(position) ? axis : folds;
    if (is_elementwise(node->op)) return axis + int(node->rank() - node->inputs[position]->rank());
    if (node->op == Op::View) return axis_in_view(node, axis);
    if (node->op != Op::Reduce) return needs_all;
    const auto axes = expr::reduced_axes(node);
    if (std::ranges::count(axes, axis) > 0) return finds_position(expr::reduction_of(node)) ? needs_all : folds;
    return axis - int(std::ranges::count_if(axes, [&](std::int64_t other) { return other < axis; }));
}

expr::IndexMap part_of(const Shape& shape, int axis, std::int64_t first) {
    expr::IndexMap map(shape.size(), shape.size());
    for (std::size_t r = 0; r < shape.size(); ++r) map.step(r, r) = 1;
    map.start(axis) = first;
    return map;
}

// The nodes round one large product, cut along one of its axes.
class Chain {
public:
    Chain(expr::Graph& graph, const Nodes& outputs, NodeRef middle, int axis)
        : graph_(graph), middle_(middle), length_(middle->shape[axis]), axes_{{middle, axis}} {
        Nodes nodes = expr::needed_by(outputs);
        for (const NodeRef node : nodes) spread_to(node);
        find_ends(nodes, outputs);
    }

    bool can_be_cut() const { return !ends_.empty(); }

    // Each end, made of blocks with about this many elements of the middle.
    expr::NodeMap cut(std::int64_t elements) {
        for (const NodeRef end : ends_)
            if (axes_.at(end) == folds) elements = std::max(elements, 4 * end->size());
        const std::int64_t blocks = std::min(expr::ceil_div(middle_->size(), elements), most_blocks);
        const std::int64_t step = expr::round_up(expr::ceil_div(length_, blocks), 32);
        expr::NodeMap wholes;
        for (first_ = 0; first_ < length_; first_ += step) {
            count_ = std::min(step, length_ - first_);
            parts_.clear();
            for (const NodeRef end : ends_) wholes[end] = join(end, wholes[end], rebuild(end, axes_.at(end)));
        }
        return wholes;
    }

private:
    bool is_large(NodeRef node) const { return 4 * node->size() > middle_->size(); }
    bool is_cut(NodeRef node) const { return axes_.contains(node) && axes_.at(node) >= 0; }

    void spread_to(NodeRef node) {
        const Nodes& operands = operands_of(node);
        for (std::size_t i = 0; i < operands.size() && node != middle_; ++i) {
            if (!is_cut(operands[i])) continue;
            const int axis = follow(node, i, axes_.at(operands[i]));
            int& own = axes_.try_emplace(node, axis).first->second;
            if (own != axis) own = needs_all;
        }
    }

    // The inside is what is large, or leads to something large. The ends are the small nodes that others read of it.
    void find_ends(const Nodes& nodes, const Nodes& outputs) {
        std::set<NodeRef> needed_whole(outputs.begin(), outputs.end()), read_in_parts, later;
        Nodes ends;
        for (auto at = nodes.rbegin(); at != nodes.rend(); ++at) {
            const NodeRef node = *at;
            if (node->op == Op::Routine && is_product(node->results[0])) continue;
            const Nodes& operands = operands_of(node);
            const auto is_large_part = [&](NodeRef other) { return is_cut(other) && is_large(other); };
            const bool follows = axes_.contains(node) && axes_.at(node) != needs_all;
            if (!follows || !(is_large_part(node) || read_in_parts.contains(node) ||
                              std::ranges::any_of(operands, is_large_part))) {
                needed_whole.insert(operands.begin(), operands.end());
                continue;
            }
            if (needed_whole.contains(node) && is_large(node)) return;
            if (needed_whole.contains(node)) ends.push_back(node);
            inside_.insert(node);
            for (const NodeRef operand : operands) (is_cut(operand) ? read_in_parts : needed_whole).insert(operand);
        }
        // A block cannot wait for a result of all the blocks.
        for (const NodeRef node : nodes) {
            const auto is_late = [&](NodeRef input) {
                return later.contains(input) || (inside_.contains(input) && !(inside_.contains(node) && is_cut(input)));
            };
            if (std::ranges::none_of(operands_of(node), is_late)) continue;
            if (inside_.contains(node)) return;
            later.insert(node);
        }
        ends_ = std::move(ends);
    }

    NodeRef part(NodeRef node, int axis) {
        if (axis < 0 || node->shape[axis] == 1) return node;
        if (const auto found = parts_.find({node, axis}); found != parts_.end()) return found->second;
        // Other large products in the same expression are cut too.
        const bool descends =
            inside_.contains(node) || (is_large(node) && (is_elementwise(node->op) || is_product(node)) &&
                                       node->rank() == 2 && ++descents_ < 100 * most_blocks);
        return parts_[{node, axis}] = descends ? rebuild(node, axis) : slice(graph_, node, axis, first_, count_);
    }

    NodeRef rebuild(NodeRef node, int axis) {
        Nodes operands = operands_of(node);
        for (std::size_t i = 0; i < operands.size(); ++i) {
            int own = needs_all;
            for (int candidate = 0; candidate < int(operands[i]->rank()); ++candidate)
                if (follow(node, i, candidate) == axis &&
                    (node->op != Op::Reduce || candidate == axes_.at(operands[i])))
                    own = candidate;
            operands[i] = part(operands[i], own);
        }
        if (is_product(node)) return call_routine(graph_, expr::Routine::MatMul, std::move(operands), {})[0];
        Shape shape = node->shape;
        if (axis >= 0) shape[axis] = count_;
        if (node->op == Op::View) return view(graph_, operands[0], std::move(shape), expr::IndexMap(*node));
        return graph_.add({node->op, node->dtype, std::move(shape), std::move(operands), node->attrs});
    }

    NodeRef join(NodeRef end, NodeRef before, NodeRef block) {
        const int axis = axes_.at(end);
        if (axis != folds) {
            if (!before) before = broadcast_to(graph_, constant(graph_, {}, end->dtype), end->shape);
            return update(graph_, before, block, part_of(end->shape, axis, first_));
        }
        if (is_product(end)) return before ? apply(graph_, Op::Add, {before, block}) : block;
        // Kept side by side, the blocks' results are reduced as accurately as the whole would be.
        Shape shape = end->shape;
        shape.insert(shape.begin(), 1);
        block = reshape(graph_, block, shape);
        const std::int64_t slot = before ? ++slots_[end] : 0;
        if (!before) shape[0] = expr::ceil_div(length_, count_);
        if (!before) before = broadcast_to(graph_, constant(graph_, {}, end->dtype), shape);
        const NodeRef all = update(graph_, before, block, part_of(shape, 0, slot));
        return first_ + count_ < length_ ? all : reduce(graph_, expr::reduction_of(end), all, {0}, false);
    }

    expr::Graph& graph_;
    NodeRef middle_;
    std::int64_t length_;
    std::map<NodeRef, int> axes_;
    std::set<NodeRef> inside_;
    Nodes ends_;
    std::map<NodeRef, std::int64_t> slots_;
    // The block being built.
    std::int64_t first_ = 0, count_ = 0;
    std::map<std::pair<NodeRef, int>, NodeRef> parts_;
    std::int64_t descents_ = 0;
};

}  // namespace

Nodes block_chains(expr::Graph& graph, Nodes outputs, const Target& target) {
    const std::int64_t block_bytes = target.gpu ? 64 << 20 : 8 << 20;
    const auto is_middle = [&](NodeRef node) {
        return is_product(node) && node->rank() == 2 && node->size() * size_of(node->dtype) > 3 * block_bytes;
    };
    // Cutting one chain renews the nodes after it, so products are counted off and not remembered.
    for (std::size_t skipped = 0; graph.size() < 50'000;) {
        Nodes middles = expr::needed_by(outputs);
        std::erase_if(middles, [&](NodeRef node) { return !is_middle(node); });
        if (skipped >= middles.size()) break;
        const NodeRef middle = middles[skipped++];
        const int longer = middle->shape[1] > 4 * middle->shape[0];
        for (const int axis : {longer, 1 - longer}) {
            Chain chain(graph, outputs, middle, axis);
            if (!chain.can_be_cut() || middle->shape[axis] < 256) continue;
            outputs = substitute(graph, outputs, chain.cut(block_bytes / size_of(middle->dtype)));
            const Nodes left = expr::needed_by(outputs);
            // Blocks of a huge product are large themselves, and stay as they are.
            if (std::ranges::count_if(left, is_middle) >= std::ssize(middles)) return outputs;
            --skipped;
            break;
        }
    }
    return outputs;
}

}  // namespace kiln::jit
