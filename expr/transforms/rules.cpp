// The tangent of each kind of node. Those that are not linear have their rules in ops.def and library/derivatives.kiln.

#include <algorithm>
#include <cmath>

#include "expr/graph/routines.hpp"
#include "expr/trace/vocabulary.hpp"
#include "expr/transforms/transforms.hpp"

namespace kiln::expr {
namespace {

using Is = Term::Kind;

Term tuple_of(const Nodes& nodes) {
    Terms items;
    for (const NodeRef node : nodes) items.push_back(node ? Term(node) : Term());
    return {Is::Tuple, std::move(items)};
}

// Whether it is everywhere one number that is neither zero, infinite nor NaN, in any dtype.
bool is_ordinary_constant(NodeRef node) {
    if (node->op == Op::View) node = node->inputs[0];
    return node->op == Op::Constant && std::abs(node->value.real) > 0x1p-14 && std::abs(node->value.real) < 0x1p14;
}

NodeRef by_library(Tracer& tracer, NodeRef node, const Nodes& tangents) {
    const bool is_routine = node->op == Op::Result;
    const NodeRef owner = is_routine ? node->inputs[0] : node;
    const std::string name = is_routine
                                 ? std::string(name_of(routine_of(owner)))
                                 : fmt::format("{}{}", node->op == Op::Scan ? "cum" : "", name_of(reduction_of(node)));
    if (!library_definition("_tangent_" + name)) fail(ErrorKind::Type, "{} has no derivative in kiln", name);
    Nodes options;
    for (const std::int64_t option : std::span(owner->attrs).subspan(1))
        options.push_back(literal(tracer.graph(), option));
    const Term results =
        tracer.call_built_in("_tangent_" + name, {tuple_of(is_routine ? owner->results : Nodes{node}),
                                                  tuple_of(owner->inputs), tuple_of(tangents), tuple_of(options)});
    return results.items()[is_routine ? node->attrs[0] : 0].node;
}

}  // namespace

NodeRef mark(Tracer& tracer, NodeRef node) {
    return tracer.graph().add({Op::Mark, node->dtype, node->shape, {node}, {tracer.fresh_identity()}, node->weak});
}

NodeRef sum_of(Graph& graph, NodeRef a, NodeRef b) { return a && b ? apply(graph, Op::Add, {a, b}) : a ? a : b; }

NodeRef times_partial(Tracer& tracer, NodeRef node, std::size_t position, NodeRef change, bool reverse) {
    Graph& graph = tracer.graph();
    const Term partials =
        tracer.call_built_in(partials_name(node->op), {node->inputs.front(), node->inputs.back(), node});
    NodeRef partial = partials.items()[position].node;
    if (is_literal(partial, 0)) return nullptr;
    if (is_literal(partial, 1)) return change;
    if (is_literal(partial, -1)) return apply(graph, Op::Negative, {change});
    const DType dtype = promote(node->dtype, node->inputs[position]->dtype);
    partial = cast(graph, partial, dtype, node->weak);
    if (is_literal(change, 1)) return partial;
    // A zero must win over the infinities and NaNs of a side that is not taken. Going forward a condition drops that
    // side by itself, so the commonest ops are spared the test.
    const bool is_plain = partial->origin == Origin::Literal ||
                          (kind_of(dtype) == Floating && is_ordinary_constant(change)) ||
                          (!reverse && (node->op == Op::Multiply || node->op == Op::Exp));
    return apply(graph, is_plain ? Op::Multiply : Op::Scale,
                 {cast(graph, change, dtype, change->weak && node->weak), partial});
}

NodeRef tangent_of(Tracer& tracer, NodeRef node, const Nodes& tangents) {
    Graph& graph = tracer.graph();
    if (!is_inexact(node->dtype) || stops_gradient(node) ||
        std::ranges::count(tangents, nullptr) == std::ssize(tangents))
        return nullptr;
    if (in_table(node->op)) {
        NodeRef total = nullptr;
        for (std::size_t i = 0; i < tangents.size(); ++i)
            if (const NodeRef term = tangents[i] ? times_partial(tracer, node, i, tangents[i], false) : nullptr)
                total = sum_of(graph, total, cast(graph, term, node->dtype, term->weak && node->weak));
        return total ? fitted(graph, total, node) : nullptr;
    }
    const bool accumulates = node->op == Op::Reduce || node->op == Op::Scan;
    if (node->op == Op::Result || (accumulates && reduction_of(node) != Reduction::Sum))
        return fitted(graph, by_library(tracer, node, tangents), node);
    // The rest are linear in their inexact inputs.
    Nodes inputs = node->inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i)
        if (is_inexact(inputs[i]->dtype)) inputs[i] = fitted(graph, tangents[i], inputs[i]);
    return node->op == Op::Mark ? inputs[0] : with_inputs(graph, node, std::move(inputs));
}

}  // namespace kiln::expr
