// Products on a GPU's tensor cores, which multiply 11-bit numbers exactly, and truncate as they add in float32.

#include <algorithm>
#include <array>
#include <cmath>

#include "expr/graph/build.hpp"
#include "jit/fusion/products.hpp"

namespace kiln::jit {
namespace {

using expr::Op;
using expr::Reduction;

// Truncation costs up to 5e-9 of a sum for each term of 16 bits, and twice that in TF32. It always errs towards zero,
// so an iteration that multiplies by a product adds it up.
constexpr std::int64_t most_terms = 1024, most_tf32_terms = 256, most_terms_for_16_bits = 65536;
constexpr std::int64_t slab_elements = 1 << 27;
constexpr std::int64_t strips = 8;

// The 16-bit array that `node` widens, or null.
NodeRef narrowed(expr::Graph& graph, NodeRef node) {
    if (node->op == Op::Cast) return is_half(node->inputs[0]->dtype) ? node->inputs[0] : nullptr;
    if (node->op != Op::View) return nullptr;
    const NodeRef source = narrowed(graph, node->inputs[0]);
    return source ? view(graph, source, node->shape, expr::IndexMap(*node)) : nullptr;
}

// Makes float32 products of the high and the low parts of their factors.
class Splitter {
public:
    explicit Splitter(expr::Graph& graph) : graph_(graph) {}

    // Each slab is written after the one before, which keeps the planner from holding them all.
    NodeRef gram(NodeRef h) {
        const std::int64_t rows = h->shape[0], columns = h->shape[1];
        const std::int64_t step = expr::round_up(std::max(slab_elements / columns, 2 * columns), most_terms);
        if (rows <= step) return gram_of_slab(h);
        NodeRef slabs = broadcast_to(graph_, zero(), {expr::ceil_div(rows, step), columns, columns});
        for (std::int64_t first = 0; first < rows; first += step) {
            const NodeRef slab = gram_of_slab(slice(graph_, h, 0, first, std::min(step, rows - first)));
            slabs = put(slabs, first / step, reshape(graph_, slab, {1, columns, columns}));
        }
        return reduce(graph_, Reduction::Sum, slabs, {0}, false);
    }

    // The small terms come first, so that fewer sums are truncated at the size of the result.
    NodeRef product_in_tf32(NodeRef a, NodeRef b) {
        const Nodes factors{side_by_side(a, {&Parts::low, &Parts::finite_high, &Parts::high}),
                            turned(side_by_side(turned(b), {&Parts::finite_high, &Parts::low, &Parts::high}))};
        return corner(call_routine(graph_, expr::Routine::MatMul, factors, {1})[0], 0, a->shape[0], b->shape[1]);
    }

private:
    // An infinity is only in `high`, so that it meets no zero that the factors did not have.
    struct Parts {
        NodeRef high, finite_high, low;
    };

    NodeRef zero() { return constant(graph_, {}, DType::F32); }
    NodeRef number(double value) { return literal(graph_, value); }
    NodeRef plus(NodeRef a, NodeRef b) { return apply(graph_, Op::Add, {a, b}); }
    NodeRef minus(NodeRef a, NodeRef b) { return apply(graph_, Op::Subtract, {a, b}); }
    NodeRef times(NodeRef a, NodeRef b) { return apply(graph_, Op::Multiply, {a, b}); }
    NodeRef turned(NodeRef matrix) { return transpose(graph_, matrix, {1, 0}); }
    NodeRef product(NodeRef a, NodeRef b) { return call_routine(graph_, expr::Routine::MatMul, {a, b}, {})[0]; }
    NodeRef corner(NodeRef matrix, std::int64_t top, std::int64_t rows, std::int64_t columns) {
        return slice(graph_, slice(graph_, matrix, 0, top, rows), 1, 0, columns);
    }

    NodeRef put(NodeRef array, std::int64_t first, NodeRef part) {
        expr::IndexMap map(array->rank(), array->rank());
        for (std::size_t axis = 0; axis < array->rank(); ++axis) map.step(axis, axis) = 1;
        map.start(0) = first;
        return update(graph_, array, part, map);
    }

    NodeRef padded(NodeRef matrix, std::int64_t rows, std::int64_t columns) {
        if (matrix->shape == Shape{rows, columns}) return matrix;
        Nodes indices;
        NodeRef is_inside = truth(graph_, true);
        for (const std::size_t axis : {0, 1}) {
            const NodeRef index = iota_along(graph_, axis == 0 ? rows : columns, axis, 2);
            const NodeRef last = extent(graph_, matrix->shape[axis] - 1, {-1, matrix->id, std::int64_t(axis)});
            indices.push_back(apply(graph_, Op::Minimum, {index, last}));
            is_inside = both(graph_, is_inside, apply(graph_, Op::LessEqual, {index, last}));
        }
        return select(graph_, is_inside, gather(graph_, matrix, indices), zero());
    }

    // Tensor cores prefer it row-major, but a large transposed factor is quicker to split as it lies.
    NodeRef side_by_side(NodeRef factor, const std::array<NodeRef Parts::*, 3>& order) {
        const bool lies_turned =
            factor->op == Op::View && expr::IndexMap(*factor).step(0, 1) != 0 && factor->size() > 1 << 20;
        if (lies_turned) factor = turned(factor);
        const Parts parts =
            tf32_parts(padded(factor, expr::round_up(factor->shape[0], 4), expr::round_up(factor->shape[1], 4)));
        const NodeRef joined = concatenate(graph_, {parts.*order[0], parts.*order[1], parts.*order[2]}, !lies_turned);
        return lies_turned ? turned(joined) : joined;
    }

    // Veltkamp's splitting, of a large number scaled down so that it cannot overflow.
    Parts tf32_parts(NodeRef x) {
        const auto rounded = [&](NodeRef y) {
            return minus(plus(y, times(y, number(0x1p13))), times(y, number(0x1p13)));
        };
        const NodeRef is_large = apply(graph_, Op::Greater, {apply(graph_, Op::Absolute, {x}), number(1)});
        const NodeRef high =
            select(graph_, is_large, times(rounded(times(x, number(0x1p-14))), number(0x1p14)), rounded(x));
        const NodeRef is_finite = apply(graph_, Op::Less, {apply(graph_, Op::Absolute, {high}), number(INFINITY)});
        return {select(graph_, is_finite, high, x), select(graph_, is_finite, high, zero()),
                select(graph_, is_finite, minus(x, high), zero())};
    }

    // With h = high + low in float16, h'h is u + u', where u is high'low and the lower half of high'high.
    NodeRef gram_of_slab(NodeRef h) {
        const std::int64_t rows = h->shape[0], columns = h->shape[1], runs = expr::ceil_div(rows, most_terms);
        const std::int64_t terms = expr::round_up(expr::ceil_div(rows, runs), 16), width = expr::round_up(columns, 16);
        const NodeRef scale = scale_of(h), back = apply(graph_, Op::Divide, {number(1), scale});
        const NodeRef scaled = padded(times(h, cast(graph_, scale, DType::F32)), runs * terms, width);
        const NodeRef high = cast(graph_, scaled, DType::F16);
        const NodeRef low = cast(graph_, minus(scaled, cast(graph_, high, DType::F32)), DType::F16);
        const NodeRef u =
            corner(plus_lower_half(product(turned(high), low), reshape(graph_, high, {runs, terms, width})), 0, columns,
                   columns);
        return cast(graph_, times(plus(u, turned(u)), times(back, reshape(graph_, back, {columns, 1}))), DType::F32);
    }

    // For each column, the power of two that puts it at the top of float16's range.
    NodeRef scale_of(NodeRef h) {
        const NodeRef top = reduce(graph_, Reduction::Max, apply(graph_, Op::Absolute, {h}), {0}, false);
        const NodeRef bits = apply(graph_, Op::Ceil, {apply(graph_, Op::Log2, {cast(graph_, top, DType::F64)})});
        return apply(graph_, Op::Exp2, {apply(graph_, Op::Minimum, {minus(number(14), bits), number(126)})});
    }

    // In strips that end at the diagonal. A square on the diagonal counts half, as it is added to its transpose.
    NodeRef plus_lower_half(NodeRef start, NodeRef runs) {
        const std::int64_t width = runs->shape[2], height = expr::round_up(expr::ceil_div(width, strips), 256);
        NodeRef whole = start;
        for (std::int64_t first = 0; first < width; first += height) {
            const std::int64_t last = std::min(first + height, width);
            const NodeRef parts = product(transpose(graph_, slice(graph_, runs, 2, first, last - first), {0, 2, 1}),
                                          slice(graph_, runs, 2, 0, last));
            const NodeRef sum = reduce(graph_, Reduction::Sum, parts, {0}, false);
            const NodeRef is_below =
                apply(graph_, Op::Less, {iota(graph_, last), extent(graph_, first, {-1, sum->id, 2})});
            const NodeRef share = select(graph_, is_below, sum, times(sum, number(0.5)));
            whole = put(whole, first, plus(corner(start, first, last - first, last), share));
        }
        return whole;
    }

    expr::Graph& graph_;
};

}  // namespace

NodeRef split_gram(expr::Graph& graph, NodeRef h) {
    return h->dtype == DType::F32 && h->shape[0] >= most_terms ? Splitter(graph).gram(h) : nullptr;
}

NodeRef split_product(expr::Graph& graph, NodeRef product) {
    const NodeRef a = product->inputs[0]->inputs[0], b = product->inputs[0]->inputs[1];
    if (product->rank() != 2 || a->dtype != DType::F32) return nullptr;
    const std::int64_t inner = a->shape[1];
    // Splitting costs a trip to memory for each factor, which only a wide result repays.
    const bool pays = inner >= 96 && product->size() >= 350 * (a->shape[0] + b->shape[1]) &&
                      product->size() * inner >= std::int64_t{1} << 30;
    return pays && inner <= most_tf32_terms ? Splitter(graph).product_in_tf32(a, b) : nullptr;
}

NodeRef product_of_halves(expr::Graph& graph, NodeRef product, const Nodes& users) {
    const Nodes& factors = product->inputs[0]->inputs;
    const bool ends_as_half =
        std::ranges::all_of(users, [](NodeRef user) { return user && user->op == Op::Cast && is_half(user->dtype); });
    if (product->dtype != DType::F32 || factors[0]->shape.back() > (ends_as_half ? most_terms_for_16_bits : most_terms))
        return nullptr;
    const NodeRef a = narrowed(graph, factors[0]), b = narrowed(graph, factors[1]);
    return a && b && a->dtype == b->dtype ? call_routine(graph, expr::Routine::MatMul, {a, b}, {})[0] : nullptr;
}

}  // namespace kiln::jit
