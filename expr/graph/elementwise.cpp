#include <algorithm>
#include <cmath>

#include "expr/graph/build.hpp"

namespace kiln::expr {
namespace {

bool all_weak(const Nodes& nodes) { return std::ranges::all_of(nodes, &Node::weak); }

Shape common_shape(const Nodes& nodes) {
    Shape shape;
    for (const NodeRef node : nodes) shape = broadcast(shape, node->shape);
    return shape;
}

bool fits(NodeRef integer, DType dtype) {
    if (integer->origin != Origin::Literal || integer->dtype != DType::I64) return false;
    return identical(convert(integer->value, DType::I64, dtype), integer->value) &&
           (integer->value.integer >= 0 || !is_unsigned(dtype));
}

// The dtype in which `op` works on these operands.
DType operand_dtype(Op op, const Nodes& operands) {
    const OpRow& row = row_of(op);
    const bool weak = all_weak(operands);
    DType dtype = common_dtype(operands);
    if (dtype == DType::Bool) {
        if (!weak && (op == Op::Subtract || op == Op::Negative))
            fail(ErrorKind::Type, "'-' does not take bools; use ^ or ~, or convert them with astype");
        if (weak && (op == Op::Add || op == Op::Multiply || op == Op::Invert)) return DType::I64;
        if (!(row.kinds & Boolean) && (row.kinds & Integer)) return weak ? DType::I64 : DType::I8;
    }
    if (!is_inexact(dtype) && !(row.kinds & kind_of(dtype)))
        dtype = weak || op == Op::Divide ? DType::F64 : inexact_of(dtype);
    if (!(row.kinds & kind_of(dtype))) fail(ErrorKind::Type, "{} does not take {}", name_of(op), name_of(dtype));
    return dtype;
}

// Integers compare by value whatever their types: uint8 with 300, int64 with uint64.
NodeRef compare_mixed_integers(Graph& graph, Op op, Nodes operands) {
    const auto is_integer = [](NodeRef node) { return kind_of(node->dtype) == Integer; };
    if (!std::ranges::all_of(operands, is_integer) || operands[0]->dtype == operands[1]->dtype) return nullptr;
    const bool weak = all_weak(operands);
    const DType common = common_dtype(operands);
    const auto held = [&](NodeRef node) { return !node->weak || fits(node, common); };
    if (!is_inexact(common) && std::ranges::all_of(operands, held)) return nullptr;
    if (operands[0]->dtype != DType::U64 && operands[1]->dtype != DType::U64)
        return apply(graph, op, {cast(graph, operands[0], DType::I64), cast(graph, operands[1], DType::I64)});
    const int other = operands[0]->dtype == DType::U64 ? 1 : 0;
    const NodeRef negative = apply(graph, Op::Less, {operands[other], literal(graph, std::int64_t{0})});
    const Scalar if_negative = evaluate(op, DType::I64, {.integer = other}, {.integer = 1 - other});
    operands[other] = cast(graph, operands[other], DType::U64, weak);
    return select(graph, negative, truth(graph, if_negative.integer), apply(graph, op, std::move(operands)));
}

NodeRef power_by_squaring(Graph& graph, NodeRef base, std::int64_t exponent) {
    if (exponent == 1) return base;
    const NodeRef half = power_by_squaring(graph, base, exponent / 2);
    const NodeRef square = apply(graph, Op::Multiply, {half, half});
    return exponent % 2 ? apply(graph, Op::Multiply, {square, base}) : square;
}

// Small literal powers become products, which round no worse than pow does on a GPU.
NodeRef simplify_power(Graph& graph, NodeRef base, NodeRef exponent) {
    if (base->on_host() || exponent->origin != Origin::Literal || exponent->value.imag != 0) return nullptr;
    const double value = convert(exponent->value, exponent->dtype, DType::F64).real;
    if (value == 0.5) return apply(graph, Op::Sqrt, {base});
    if (value == -1 && is_inexact(base->dtype)) return apply(graph, Op::Divide, {literal(graph, 1.0), base});
    const double largest = kind_of(base->dtype) == Floating ? 4 : 64;
    if (value >= 1 && value <= largest && value == std::floor(value))
        return power_by_squaring(graph, base, static_cast<std::int64_t>(value));
    return nullptr;
}

NodeRef simplify(Graph& graph, Op op, const Nodes& operands) {
    const NodeRef a = operands.front(), b = operands.back();
    const bool exact = !is_inexact(a->dtype);
    if (op == Op::Power) return simplify_power(graph, a, b);
    if (op == Op::Invert && a->op == Op::Invert) return a->inputs[0];
    if (exact && (op == Op::Add || op == Op::Subtract) && is_literal(b, 0)) return a;
    if (exact && op == Op::Add && is_literal(a, 0)) return b;
    if (exact && op == Op::FloorDivide && is_literal(b, 1)) return a;
    if (kind_of(a->dtype) != Complex && (op == Op::Multiply || op == Op::Divide) && is_literal(b, 1)) return a;
    return nullptr;
}

DType result_dtype(ResultRule rule, DType operand) {
    switch (rule) {
    case ResultRule::Truth: return DType::Bool;
    case ResultRule::RealPart: return real_of(operand);
    case ResultRule::ComplexPair: return complex_of(operand);
    default: return operand;
    }
}

}  // namespace

NodeRef constant(Graph& graph, Scalar value, DType dtype, bool weak) {
    return graph.add({.op = Op::Constant, .dtype = dtype, .weak = weak, .value = value});
}

NodeRef literal(Graph& graph, std::int64_t value) { return constant(graph, Scalar::of(value), DType::I64, true); }
NodeRef literal(Graph& graph, double value) { return constant(graph, Scalar::of(value), DType::F64, true); }
NodeRef truth(Graph& graph, bool value) { return constant(graph, {.integer = value}, DType::Bool, true); }

NodeRef extent(Graph& graph, std::int64_t value, std::vector<std::int64_t> identity) {
    return graph.add({.op = Op::Extent,
                      .dtype = DType::I64,
                      .attrs = std::move(identity),
                      .weak = true,
                      .value = Scalar::of(value)});
}

bool is_literal(NodeRef node, std::int64_t value) {
    return node->op == Op::Constant && identical(node->value, convert(Scalar::of(value), DType::I64, node->dtype));
}

NodeRef cast(Graph& graph, NodeRef node, DType dtype, bool weak) {
    if (node->dtype == dtype && node->weak == weak) return node;
    if (kind_of(node->dtype) == Complex && kind_of(dtype) != Complex) {
        if (dtype != DType::Bool) return cast(graph, apply(graph, Op::RealOf, {node}), dtype, weak);
        return cast(graph, apply(graph, Op::NotEqual, {node, literal(graph, 0.0)}), dtype, weak);
    }
    return graph.add({.op = Op::Cast, .dtype = dtype, .shape = node->shape, .inputs = {node}, .weak = weak});
}

NodeRef coerce(Graph& graph, NodeRef node, DType dtype, bool weak) {
    const bool narrows = node->weak && node->on_host() && node->dtype != dtype && kind_of(node->dtype) == Integer &&
                         kind_of(dtype) == Integer;
    if (!narrows) return cast(graph, node, dtype, weak);
    return graph.add({.op = Op::Cast, .dtype = dtype, .inputs = {node}, .attrs = {1}, .weak = weak});
}

DType common_dtype(const Nodes& nodes) {
    std::optional<DType> strong, weak;
    for (const NodeRef node : nodes) {
        if (node->weak)
            weak = std::max(weak.value_or(DType::Bool), node->dtype);
        else
            strong = promote(strong.value_or(DType::Bool), node->dtype);
    }
    if (strong && weak) return promote_weak(*strong, *weak);
    return strong.value_or(weak.value_or(DType::F64));
}

NodeRef apply(Graph& graph, Op op, Nodes operands) {
    const OpRow& row = row_of(op);
    Shape shape = common_shape(operands);
    if (row.result == ResultRule::Truth && row.arity == 2)
        if (const NodeRef compared = compare_mixed_integers(graph, op, operands)) return compared;
    const bool weak = all_weak(operands);
    const DType dtype = operand_dtype(op, operands);
    for (NodeRef& operand : operands) operand = coerce(graph, operand, dtype, weak);
    if (const NodeRef simpler = simplify(graph, op, operands)) return simpler;
    return graph.add({.op = op,
                      .dtype = result_dtype(row.result, dtype),
                      .shape = std::move(shape),
                      .inputs = std::move(operands),
                      .weak = weak});
}

NodeRef select(Graph& graph, NodeRef condition, NodeRef chosen, NodeRef otherwise) {
    const Shape shape = common_shape({condition, chosen, otherwise});
    const bool weak = shape.empty() && chosen->weak && otherwise->weak;
    const DType dtype = common_dtype({chosen, otherwise});
    condition = as_bool(graph, condition);
    chosen = coerce(graph, chosen, dtype, weak);
    otherwise = coerce(graph, otherwise, dtype, weak);
    if (chosen == otherwise || is_literal(condition, 1)) return broadcast_to(graph, chosen, shape);
    if (is_literal(condition, 0)) return broadcast_to(graph, otherwise, shape);
    return graph.add(
        {.op = Op::Select, .dtype = dtype, .shape = shape, .inputs = {condition, chosen, otherwise}, .weak = weak});
}

NodeRef as_bool(Graph& graph, NodeRef node) { return cast(graph, node, DType::Bool, node->weak); }

NodeRef negate(Graph& graph, NodeRef condition) {
    condition = as_bool(graph, condition);
    if (condition->weak) return apply(graph, Op::Xor, {condition, truth(graph, true)});
    return apply(graph, Op::Invert, {condition});
}

NodeRef both(Graph& graph, NodeRef a, NodeRef b) {
    if (is_literal(a, 1) || is_literal(b, 0)) return b;
    return is_literal(b, 1) || is_literal(a, 0) || a == b ? a : apply(graph, Op::And, {a, b});
}

NodeRef either(Graph& graph, NodeRef a, NodeRef b) {
    if (is_literal(a, 0) || is_literal(b, 1)) return b;
    return is_literal(b, 0) || is_literal(a, 1) || a == b ? a : apply(graph, Op::Or, {a, b});
}

NodeRef checked(Graph& graph, NodeRef value, NodeRef fault, Check check, Nodes numbers) {
    if (is_literal(fault, 0)) return value;
    numbers.resize(2, literal(graph, std::int64_t{0}));
    Nodes inputs{value, fault, cast(graph, numbers[0], DType::I64), cast(graph, numbers[1], DType::I64)};
    graph.spend(check.message.size() / 64);
    graph.checks.push_back(std::move(check));
    Shape shape = common_shape(inputs);
    const bool weak = value->weak && shape.empty();
    return graph.add({.op = Op::Checked,
                      .dtype = value->dtype,
                      .shape = std::move(shape),
                      .inputs = std::move(inputs),
                      .attrs = {static_cast<std::int64_t>(graph.checks.size()) - 1},
                      .weak = weak});
}

}  // namespace kiln::expr
