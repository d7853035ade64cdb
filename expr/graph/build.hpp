#pragma once

// Typed constructors of nodes. They apply NumPy's rules, refuse what NumPy refuses, and simplify as they go.

#include "expr/graph/graph.hpp"

namespace kiln::expr {

NodeRef constant(Graph& graph, Scalar value, DType dtype, bool weak = false);
NodeRef literal(Graph& graph, std::int64_t value);
NodeRef literal(Graph& graph, double value);
NodeRef truth(Graph& graph, bool value);
// A size as a weak integer that no kernel's text depends on. Sizes with another `identity` stay apart.
NodeRef extent(Graph& graph, std::int64_t value, std::vector<std::int64_t> identity);
bool is_literal(NodeRef node, std::int64_t value);

NodeRef cast(Graph& graph, NodeRef node, DType dtype, bool weak = false);
// Casts an operand to the dtype that promotion chose; a Python integer that does not fit is an error.
NodeRef coerce(Graph& graph, NodeRef node, DType dtype, bool weak = false);
DType common_dtype(const Nodes& nodes);
NodeRef apply(Graph& graph, Op op, Nodes operands);
NodeRef select(Graph& graph, NodeRef condition, NodeRef chosen, NodeRef otherwise);
NodeRef as_bool(Graph& graph, NodeRef node);
NodeRef negate(Graph& graph, NodeRef condition);
NodeRef both(Graph& graph, NodeRef a, NodeRef b);
NodeRef either(Graph& graph, NodeRef a, NodeRef b);
// `value`, but an error wherever `fault` holds.
NodeRef checked(Graph& graph, NodeRef value, NodeRef fault, Check check, Nodes numbers = {});

NodeRef table(Graph& graph, std::vector<Scalar> values, DType dtype, Shape shape);
NodeRef iota(Graph& graph, std::int64_t count);
// The indices along one axis of an array of `rank` dimensions, shaped to broadcast against it.
NodeRef iota_along(Graph& graph, std::int64_t count, std::size_t axis, std::size_t rank);
NodeRef view(Graph& graph, NodeRef source, Shape shape, IndexMap map);
// `count` items along one axis, from `first` on.
NodeRef slice(Graph& graph, NodeRef source, int axis, std::int64_t first, std::int64_t count);
NodeRef broadcast_to(Graph& graph, NodeRef source, const Shape& shape);
NodeRef transpose(Graph& graph, NodeRef source, const std::vector<std::int64_t>& axes);
// One extent may be -1.
NodeRef reshape(Graph& graph, NodeRef source, Shape shape);
NodeRef gather(Graph& graph, NodeRef source, Nodes indices);
NodeRef reduce(Graph& graph, Reduction reduction, NodeRef source, std::vector<std::int64_t> axes, bool keep_dimensions);
NodeRef scan(Graph& graph, Reduction reduction, NodeRef source, std::int64_t axis);
// `array` with `values` in the part that a view with `map` would show.
NodeRef update(Graph& graph, NodeRef array, NodeRef values, IndexMap map);
// All three are flat, and the indices are in range or negative.
NodeRef scatter(Graph& graph, NodeRef array, NodeRef indices, NodeRef values, Collision collision);
NodeRef concatenate(Graph& graph, Nodes parts, std::int64_t axis);

// Refuses a whole-array operation on a value that differs between the sides of an open per-element condition.
void require_whole(const Graph& graph, NodeRef node, std::string_view doing);

}  // namespace kiln::expr
