// Which loops run inside a kernel.

#include <algorithm>
#include <set>

#include "jit/fusion/traits.hpp"

namespace kiln::jit {
namespace {

using expr::Op;

constexpr std::size_t most_nodes = 4000;
// For a mixed state: the elements of one value that a lane holds, and of all that an iteration computes.
constexpr std::int64_t largest_value = 1024, largest_iteration = 8000;

bool is_broadcast(NodeRef view) {
    const expr::IndexMap map(*view);
    const Shape& source = view->inputs[0]->shape;
    if (source.size() > view->rank()) return false;
    expr::IndexMap expected(source.size(), view->rank());
    for (std::size_t axis = 0; axis < source.size(); ++axis) {
        const std::size_t same = axis + view->rank() - source.size();
        if (source[axis] != 1 && source[axis] != view->shape[same]) return false;
        expected.step(axis, same) = source[axis] != 1;
    }
    return map.attrs == expected.attrs;
}

std::int64_t held_by_a_lane(NodeRef node) {
    std::int64_t count = 1;
    for (const std::int64_t extent : node->shape) count *= extent <= short_axis ? extent : 1;
    return count;
}

// Whether a view takes each long axis of its source whole, as one axis of its own.
bool keeps_long_axes(NodeRef view) {
    const expr::IndexMap map(*view);
    const Shape& source = view->inputs[0]->shape;
    for (std::size_t axis = 0; axis < source.size(); ++axis) {
        int whole = 0, moved = 0;
        for (std::size_t r = 0; r < view->rank(); ++r) {
            moved += map.step(axis, r) != 0;
            whole += map.step(axis, r) == 1 && view->shape[r] == source[axis];
        }
        if (source[axis] > short_axis && (whole != 1 || moved != 1)) return false;
    }
    return true;
}

// The axes up to the last long one.
Shape long_part(Shape shape) {
    while (!shape.empty() && shape.back() <= short_axis) shape.pop_back();
    return shape;
}

// Whether each element of `node` reads its source only at its own place along the long axes.
bool stays_in_lane(NodeRef node) {
    const NodeRef source = node->inputs[0];
    switch (node->op) {
    case Op::View: return keeps_long_axes(node);
    case Op::Reshape: return long_part(node->shape) == long_part(source->shape) && long_part(node->shape).size() <= 1;
    case Op::Gather:
        for (std::size_t axis = 0; axis < source->rank(); ++axis) {
            const NodeRef index = node->inputs[axis + 1], counted = index->op == Op::View ? index->inputs[0] : index;
            const bool is_whole = counted->op == Op::Iota && counted->size() == source->shape[axis] &&
                                  (index == counted || keeps_long_axes(index));
            if (source->shape[axis] > short_axis && !is_whole) return false;
        }
        return true;
    default: return node->op == Op::Reduce || node->op == Op::Concatenate;
    }
}

// What a GPU's registers cannot hold goes to its caches, and past those to memory, in an order that suits neither.
bool would_spill(NodeRef state) {
    return held_by_a_lane(state) * size_of(state->dtype) > 512 && state->size() >= 4096 * held_by_a_lane(state);
}

}  // namespace

LoopState state_of(const expr::LoopParts& loop, const Nodes& body, const Survey& survey, const Target& target) {
    if (body.size() > most_nodes) return LoopState::InMemory;
    std::set<NodeRef> stateful;
    bool mixes = false;
    std::int64_t work = 0, largest = 0;
    for (const NodeRef node : body) {
        if (node->loops >> loop.depth == 0) continue;
        if (survey[node].always_stored || node->op == Op::Scan || is_long_reduction(node)) return LoopState::InMemory;
        const auto has_state = [&](NodeRef input) { return stateful.contains(input); };
        if (node->op != Op::Carried && std::ranges::none_of(node->inputs, has_state)) continue;
        const bool stays_in_place = expr::is_elementwise(node->op) || node->op == Op::Carried || node->op == Op::Loop ||
                                    node->op == Op::Result || node->op == Op::Random ||
                                    (node->op == Op::View && is_broadcast(node)) ||
                                    (node->op == Op::Gather && !has_state(node->inputs[0]));
        if (!stays_in_place && !stays_in_lane(node)) return LoopState::InMemory;
        mixes |= !stays_in_place;
        stateful.insert(node);
        if (node->op != Op::View && node->op != Op::Reshape) work += held_by_a_lane(node);
        largest = std::max(largest, held_by_a_lane(node));
    }
    if (!mixes) return LoopState::Elementwise;
    if (target.gpu && std::ranges::any_of(loop.starts, would_spill)) return LoopState::InMemory;
    return work <= largest_iteration && largest <= largest_value ? LoopState::Mixed : LoopState::InMemory;
}

}  // namespace kiln::jit
