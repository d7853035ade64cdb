#include "jit/fusion/scatters.hpp"

#include <algorithm>

#include "expr/graph/build.hpp"
#include "expr/graph/rewrite.hpp"

namespace kiln::jit {
namespace {

using expr::Op;

// Atomics on one line of the cache take turns.
bool is_crowded(NodeRef node) {
    return node->op == Op::Scatter && adds_atomically(node) && node->size() <= 4096 &&
           node->inputs[1]->size() >= 1 << 18;
}

NodeRef through_copies(expr::Graph& graph, NodeRef node) {
    const std::int64_t copies = node->size() <= 256 ? 256 : 32, log2_of_a_run = 9;
    const auto with = [&](Op op, NodeRef a, std::int64_t b) { return apply(graph, op, {a, literal(graph, b)}); };
    const NodeRef places = node->inputs[1], width = extent(graph, node->size(), {-1, node->id, 0});
    const NodeRef copy = with(Op::And, with(Op::ShiftRight, iota(graph, places->size()), log2_of_a_run), copies - 1);
    const NodeRef moved = apply(graph, Op::Add, {places, apply(graph, Op::Multiply, {copy, width})});
    const NodeRef zeros = broadcast_to(graph, constant(graph, {}, node->dtype), {copies * node->size()});
    const NodeRef totals = scatter(graph, zeros, select(graph, with(Op::Less, places, 0), places, moved),
                                   node->inputs[2], expr::Collision::Add);
    const NodeRef total = reduce(graph, expr::Reduction::Sum, reshape(graph, totals, {copies, -1}), {0}, false);
    return apply(graph, Op::Add, {node->inputs[0], total});
}

}  // namespace

Nodes spread_atomics(expr::Graph& graph, const Nodes& outputs, const Target& target) {
    if (!target.gpu || std::ranges::none_of(expr::needed_by(outputs), is_crowded)) return outputs;
    return rewrite(graph, outputs,
                   [&](NodeRef, NodeRef node) { return is_crowded(node) ? through_copies(graph, node) : node; });
}

}  // namespace kiln::jit
