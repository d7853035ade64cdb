#pragma once

// Graph-to-graph passes. They take the tracer, since the rules of calculus are written in the language.

#include "expr/transforms/walk.hpp"

namespace kiln::expr {

// Forward mode, along several directions at once. With no tangents it only substitutes.
class Forward final : public Walk {
public:
    using Walk::Walk;

private:
    Image visit(NodeRef node, const Images& operands) override;
    Images visit_loop(const LoopParts& loop) override;
};

// Reverse mode: the cotangent of each of `marks`, or null for zero. As in JAX, complex ones are not conjugated.
Nodes pull_back(Tracer& tracer, const Nodes& marks, const Nodes& outputs, const Nodes& cotangents);
// The gradient of a scalar by each of `marks`, and then `values`, which share their loops with it.
Nodes gradients_and_values(Tracer& tracer, const Nodes& marks, NodeRef output, const Nodes& values);

// The roots for `count` lanes at once, where `lanes` has each Lane node's values along a first axis.
Images batch(Tracer& tracer, const NodeMap& lanes, std::int64_t count, const Nodes& roots);

// Whether an output might change by a step as the marks change smoothly.
bool may_jump(const Nodes& marks, const Nodes& outputs);

// rules.cpp: the tangent of `node`, given its operands'. Null is zero.
NodeRef tangent_of(Tracer& tracer, NodeRef node, const Nodes& tangents);
// `change` times the partial derivative of a row of the op table, which serves both modes.
NodeRef times_partial(Tracer& tracer, NodeRef node, std::size_t position, NodeRef change, bool reverse);
// transposes.cpp: the cotangent of one operand, for a node that is linear in it.
NodeRef transposed(Tracer& tracer, NodeRef node, std::size_t position, NodeRef cotangent);

// The same value, as a node that nothing else is.
NodeRef mark(Tracer& tracer, NodeRef node);
inline bool stops_gradient(NodeRef node) { return node->op == Op::Mark && node->attrs[0] == 0; }
// Either may be null.
NodeRef sum_of(Graph& graph, NodeRef a, NodeRef b);

}  // namespace kiln::expr
