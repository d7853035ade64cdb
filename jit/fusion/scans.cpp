#include "jit/fusion/scans.hpp"

#include <algorithm>

#include "expr/graph/build.hpp"
#include "expr/graph/rewrite.hpp"

namespace kiln::jit {
namespace {

using expr::Op;

constexpr std::int64_t run_length = 64;

// Each column would have a thread, and most of the GPU none.
bool is_too_serial(NodeRef node) {
    if (node->op != Op::Scan) return false;
    const std::int64_t axis = node->attrs[1], length = node->shape[axis];
    return expr::dense_strides(node->shape)[axis] > 1 && length >= 8 * run_length && node->size() / length < 1 << 16;
}

// The items of a three-dimensional array at these places along its middle axis.
NodeRef picked(expr::Graph& graph, NodeRef array, NodeRef places) {
    return gather(graph, array,
                  {iota_along(graph, array->shape[0], 0, 3), places, iota_along(graph, array->shape[2], 2, 3)});
}

// Each run is scanned by itself, and then combined with the total of those before it.
NodeRef by_runs(expr::Graph& graph, NodeRef node) {
    if (!is_too_serial(node)) return node;
    const expr::Reduction reduction = expr::reduction_of(node);
    const std::int64_t length = node->shape[node->attrs[1]], width = expr::dense_strides(node->shape)[node->attrs[1]];
    const std::int64_t count = expr::ceil_div(length, run_length), batch = node->size() / length / width;
    const NodeRef zero = literal(graph, std::int64_t{0}), one = literal(graph, std::int64_t{1});
    NodeRef items = reshape(graph, cast(graph, node->inputs[0], computed_as(node->dtype)), {batch, length, width});
    if (length % run_length != 0)
        items =
            picked(graph, items,
                   apply(graph, Op::Minimum,
                         {iota_along(graph, count * run_length, 1, 3), extent(graph, length - 1, {-1, node->id, 0})}));
    const NodeRef runs = reshape(graph, items, {batch, count, run_length, width});

    const NodeRef totals = by_runs(graph, scan(graph, reduction, reduce(graph, reduction, runs, {2}, false), 1));
    const NodeRef earlier = apply(graph, Op::Subtract, {iota_along(graph, count, 1, 3), one});
    const NodeRef before =
        reshape(graph, picked(graph, totals, apply(graph, Op::Maximum, {earlier, zero})), {batch, count, 1, width});
    const NodeRef within = scan(graph, reduction, runs, 2);
    const NodeRef all =
        select(graph, apply(graph, Op::Equal, {iota_along(graph, count, 1, 4), zero}), within,
               apply(graph, reduction == expr::Reduction::Sum ? Op::Add : Op::Multiply, {before, within}));
    const NodeRef rows = reshape(graph, cast(graph, all, node->dtype), {batch, count * run_length, width});
    return reshape(graph, slice(graph, rows, 1, 0, length), node->shape);
}

}  // namespace

Nodes cut_long_scans(expr::Graph& graph, const Nodes& outputs, const Target& target) {
    if (!target.gpu || std::ranges::none_of(expr::needed_by(outputs), is_too_serial)) return outputs;
    return rewrite(graph, outputs, [&](NodeRef, NodeRef node) { return by_runs(graph, node); });
}

}  // namespace kiln::jit
