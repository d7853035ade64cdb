#include "expr/graph/bounds.hpp"

#include <algorithm>

namespace kiln::expr {
namespace {

constexpr int deepest_search = 10;

// Both ends are included.
struct Bounds {
    __int128_t low, high;
};

Bounds bounds_of_type(DType dtype) {
    if (dtype == DType::Bool) return {0, 1};
    const __int128_t count = __int128_t{1} << 8 * size_of(dtype);
    return is_unsigned(dtype) ? Bounds{0, count - 1} : Bounds{-count / 2, count / 2 - 1};
}

Bounds bounds_of(NodeRef node, int depth);

// As if integers did not wrap.
Bounds exact_bounds(NodeRef node, int depth) {
    const auto of = [&](std::size_t input) { return bounds_of(node->inputs[input], depth + 1); };
    const Bounds any = bounds_of_type(node->dtype);
    switch (node->op) {
    case Op::Iota: return {0, node->size() - 1};
    case Op::Counter: return node->attrs.size() > 2 ? Bounds{0, node->attrs[2] - 1} : any;
    case Op::View:
    case Op::Reshape:
    case Op::Gather:
    case Op::Guarded:
    case Op::Cast: return is_inexact(node->inputs[0]->dtype) ? any : of(0);
    case Op::Add:
    case Op::Subtract:
    case Op::Multiply:
    case Op::Minimum:
    case Op::Maximum:
    case Op::And:
    case Op::Remainder: break;
    default: return any;
    }
    const Bounds a = of(0), b = of(1);
    switch (node->op) {
    case Op::Add: return {a.low + b.low, a.high + b.high};
    case Op::Subtract: return {a.low - b.high, a.high - b.low};
    case Op::Multiply:
        return a.low >= 0 && b.low >= 0 && std::max(a.high, b.high) >> 63 == 0 ? Bounds{a.low * b.low, a.high * b.high}
                                                                               : any;
    case Op::Minimum: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::Maximum: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::And: return b.low >= 0 ? Bounds{0, b.high} : a.low >= 0 ? Bounds{0, a.high} : any;
    default: return b.low > 0 ? Bounds{0, b.high - 1} : any;
    }
}

Bounds bounds_of(NodeRef node, int depth) {
    const Bounds any = bounds_of_type(node->dtype);
    if (node->origin <= Origin::Plan)
        return node->value.integer >= any.low ? Bounds{node->value.integer, node->value.integer} : any;
    if (depth == deepest_search || node->dtype == DType::Bool) return any;
    const Bounds found = exact_bounds(node, depth);
    return found.low >= any.low && found.high <= any.high ? found : any;
}

}  // namespace

bool is_surely_below(NodeRef node, std::int64_t end) {
    const Bounds bounds = bounds_of(node, 0);
    return bounds.low >= 0 && bounds.high < end;
}

}  // namespace kiln::expr
