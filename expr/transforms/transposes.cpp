// The transposes of the linear nodes.

#include <algorithm>

#include "expr/graph/routines.hpp"
#include "expr/limits.hpp"
#include "expr/transforms/transforms.hpp"

namespace kiln::expr {
namespace {

NodeRef flat(Graph& graph, NodeRef node) { return reshape(graph, node, {node->size()}); }

bool moves_along(NodeRef view) {
    return IndexMap(*view).step(0, std::ranges::max_element(view->shape) - view->shape.begin()) != 0;
}

// Whether each index is one number, or counts along an axis of its own.
bool takes_each_once(NodeRef node) {
    if (node->op != Op::Gather) return false;
    std::int64_t counted = 1;
    for (const NodeRef index : std::span(node->inputs).subspan(1)) {
        const NodeRef line = index->op == Op::View ? index->inputs[0] : index;
        const bool counts = line->op == Op::Iota && line->size() == index->size() &&
                            std::ranges::count(index->shape, index->size()) == 1 &&
                            (line == index || moves_along(index));
        if (index->size() > 1 && !counts) return false;
        counted *= index->size();
    }
    return counted == node->size();
}

// Adds each element of `cotangent` where `node`, a view or a gather, took it from.
NodeRef scattered_back(Graph& graph, NodeRef node, NodeRef cotangent) {
    const NodeRef source = node->inputs[0];
    Node places{node->op, DType::I64, node->shape, node->inputs, node->attrs};
    places.inputs[0] = reshape(graph, iota(graph, source->size()), source->shape);
    const NodeRef zeros = broadcast_to(graph, constant(graph, {}, source->dtype), {source->size()});
    const Collision collision = takes_each_once(node) ? Collision::Impossible : Collision::Add;
    return reshape(graph,
                   scatter(graph, zeros, flat(graph, graph.add(std::move(places))), flat(graph, cotangent), collision),
                   source->shape);
}

// Slices, transposes, broadcasts and sliding windows are undone by index arithmetic, which fuses. Where two axes of the
// view walk along one of the source, the shorter is a window, which is summed over.
NodeRef through_view(Graph& graph, NodeRef node, NodeRef cotangent) {
    const NodeRef source = node->inputs[0];
    const IndexMap map(*node);
    std::vector<std::int64_t> repeated, partners(source->rank(), -1), windows, summed_axes;
    for (std::size_t r = 0; r < node->rank(); ++r) {
        int moved = 0;
        for (std::size_t axis = 0; axis < source->rank(); ++axis) {
            if (map.step(axis, r) == 0) continue;
            if (++moved > 1) return scattered_back(graph, node, cotangent);
            auto other = std::int64_t(r);
            if (partners[axis] < 0 || node->shape[r] > node->shape[partners[axis]]) std::swap(partners[axis], other);
            if (other >= 0) windows.push_back(other);
        }
        if (moved == 0) repeated.push_back(std::int64_t(r));
    }
    const NodeRef summed = reduce(graph, Reduction::Sum, cotangent, repeated, true);
    const auto number = [&](std::int64_t value, std::int64_t role) {
        return std::abs(value) <= 8 ? literal(graph, value) : extent(graph, value, {node->id, -2, role});
    };
    Nodes indices(node->rank(), literal(graph, std::int64_t{0}));
    IndexMap inverse(node->rank(), source->rank());
    NodeRef inside = truth(graph, true);
    bool is_whole = true;
    const std::size_t rank = source->rank() + windows.size();
    if (rank > max_dimensions) return scattered_back(graph, node, cotangent);
    for (const std::int64_t window : windows) {
        summed_axes.push_back(std::int64_t(source->rank() + summed_axes.size()));
        indices[window] = iota_along(graph, node->shape[window], summed_axes.back(), rank);
    }
    for (std::int64_t axis = 0; axis < std::ssize(partners); ++axis) {
        const std::int64_t r = partners[axis], length = r < 0 ? 1 : node->shape[r],
                           step = r < 0 ? 1 : map.step(axis, r);
        const NodeRef own = iota_along(graph, source->shape[axis], axis, rank);
        NodeRef place = own;
        for (const std::int64_t window : windows)
            if (const std::int64_t along = map.step(axis, window); along != 0)
                place = apply(graph, Op::Subtract,
                              {place, apply(graph, Op::Multiply, {indices[window], literal(graph, along)})});
        if (place == own && length == source->shape[axis] && step == 1) {
            if (r >= 0) std::tie(indices[r], inverse.step(r, axis)) = std::pair(place, 1);
            continue;
        }
        const NodeRef distance = apply(graph, Op::Subtract, {place, number(map.start(axis), 3 * axis)});
        const NodeRef stride = number(step, 3 * axis + 1);
        NodeRef index = step == 1 ? distance : apply(graph, Op::FloorDivide, {distance, stride});
        index = apply(graph, Op::Maximum, {index, literal(graph, std::int64_t{0})});
        index = apply(graph, Op::Minimum, {index, number(length - 1, 3 * axis + 2)});
        inside = both(graph, inside, apply(graph, Op::Equal, {apply(graph, Op::Multiply, {index, stride}), distance}));
        if (r >= 0) indices[r] = index;
        is_whole = false;
    }
    if (is_whole) return view(graph, summed, source->shape, std::move(inverse));
    const NodeRef taken = node->rank() == 0 ? summed : gather(graph, summed, std::move(indices));
    const NodeRef shares = select(graph, inside, taken, constant(graph, {}, source->dtype));
    return windows.empty() ? shares : reduce(graph, Reduction::Sum, shares, summed_axes, false);
}

NodeRef through_concatenation(Graph& graph, NodeRef node, std::size_t position, NodeRef cotangent) {
    std::int64_t first = 0;
    for (std::size_t i = 0; i < position; ++i) first += node->inputs[i]->shape[node->attrs[0]];
    return slice(graph, cotangent, int(node->attrs[0]), first, node->inputs[position]->shape[node->attrs[0]]);
}

NodeRef through_scatter(Graph& graph, NodeRef node, std::size_t position, NodeRef cotangent) {
    const auto collision = Collision(node->attrs[0]);
    const NodeRef indices = node->inputs[1], zero = literal(graph, std::int64_t{0});
    if (position == 0)
        return collision == Collision::Add
                   ? cotangent
                   : scatter(graph, cotangent, indices, fitted(graph, nullptr, node->inputs[2]), collision);
    const NodeRef valid = apply(graph, Op::Maximum, {indices, zero}), turns = iota(graph, indices->size());
    NodeRef counts = apply(graph, Op::GreaterEqual, {indices, zero});
    if (collision == Collision::KeepLast) {
        const NodeRef winners = scatter(graph, iota(graph, node->size()), indices, turns, collision);
        counts = both(graph, counts, apply(graph, Op::Equal, {gather(graph, winners, {valid}), turns}));
    }
    return select(graph, counts, gather(graph, cotangent, {valid}), zero);
}

NodeRef through_routine(Tracer& tracer, NodeRef routine, std::size_t position, NodeRef cotangent) {
    Terms arguments{cotangent, routine->inputs.front(), routine->inputs.back(),
                    literal(tracer.graph(), std::int64_t(position))};
    for (const std::int64_t option : std::span(routine->attrs).subspan(1))
        arguments.emplace_back(literal(tracer.graph(), option));
    return tracer.call_built_in(fmt::format("_transposed_{}", name_of(routine_of(routine))), std::move(arguments)).node;
}

}  // namespace

NodeRef transposed(Tracer& tracer, NodeRef node, std::size_t position, NodeRef cotangent) {
    Graph& graph = tracer.graph();
    const NodeRef source = node->inputs[0], zero = constant(graph, {}, node->dtype, node->weak);
    switch (node->op) {
    case Op::Select: return select(graph, source, position == 1 ? cotangent : zero, position == 1 ? zero : cotangent);
    case Op::Checked: return with_inputs(graph, node, {cotangent, node->inputs[1], node->inputs[2], node->inputs[3]});
    case Op::View: return node->size() == 0 ? nullptr : through_view(graph, node, cotangent);
    case Op::Reshape: return reshape(graph, cotangent, source->shape);
    case Op::Gather:
        if (node->attrs.empty()) return scattered_back(graph, node, cotangent);
        return slice(graph, cotangent, int(node->attrs[0]), node->attrs[1], source->shape[node->attrs[0]]);
    case Op::Reduce: {
        Shape kept = source->shape;
        for (const std::int64_t axis : reduced_axes(node)) kept[axis] = 1;
        return reshape(graph, cotangent, kept);
    }
    case Op::Scan: return tracer.call_built_in("_transposed_cumsum", {cotangent, literal(graph, node->attrs[1])}).node;
    case Op::Concatenate: return through_concatenation(graph, node, position, cotangent);
    case Op::Update:
        return position == 0 ? update(graph, cotangent, fitted(graph, nullptr, node->inputs[1]), IndexMap(*node))
                             : view(graph, cotangent, node->inputs[1]->shape, IndexMap(*node));
    case Op::Scatter: return through_scatter(graph, node, position, cotangent);
    case Op::Result: return through_routine(tracer, source, position, cotangent);
    default: return cotangent;
    }
}

}  // namespace kiln::expr
