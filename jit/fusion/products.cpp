#include "jit/fusion/products.hpp"

#include <algorithm>

#include "expr/graph/build.hpp"
#include "expr/graph/rewrite.hpp"
#include "jit/fusion/traits.hpp"

namespace kiln::jit {
namespace {

using expr::Op;
using expr::Routine;

bool is_worth_a_triangle(expr::Graph& graph, NodeRef product, const Target& target) {
    const NodeRef a = product->inputs[0]->inputs[0], b = product->inputs[0]->inputs[1];
    // A GPU needs many tiles to stay busy on half of them, and has TF32 only for the whole.
    const std::int64_t least = target.gpu ? 1024 : 32;
    return product->rank() == 2 && product->shape[0] >= least && a->shape[1] >= 32 &&
           (!target.gpu || product->size() * a->shape[1] >= std::int64_t{1} << 30) &&
           !(target.gpu && target.fast_maths) && transpose(graph, a, {1, 0}) == b;
}

NodeRef by_triangle(expr::Graph& graph, NodeRef product) {
    const NodeRef lower = call_routine(graph, Routine::Gram, product->inputs[0]->inputs, {})[0];
    const std::int64_t n = product->shape[0];
    const NodeRef is_lower = apply(graph, Op::GreaterEqual, {iota_along(graph, n, 0, 2), iota_along(graph, n, 1, 2)});
    return select(graph, is_lower, lower, transpose(graph, lower, {1, 0}));
}

NodeRef with_new_axis(expr::Graph& graph, NodeRef node, std::size_t axis) {
    Shape shape = node->shape;
    shape.insert(shape.begin() + std::ptrdiff_t(axis), 1);
    return reshape(graph, node, std::move(shape));
}

// cuBLAS takes tens of microseconds over a small product, and a kernel's sums take a few. In a batch of tiny results
// most of each of its tiles is idle.
NodeRef as_sums(expr::Graph& graph, NodeRef product) {
    const NodeRef a = product->inputs[0]->inputs[0], b = product->inputs[0]->inputs[1];
    const std::size_t rank = product->rank();
    Shape sizes{a->shape[rank - 2], a->shape[rank - 1], b->shape[rank - 1]};
    const bool is_tiny = rank > 2 && sizes[0] * sizes[2] <= short_axis;
    const double terms = double(product->size()) * double(sizes[1]);
    std::ranges::sort(sizes);
    if (rank >= expr::max_dimensions || (!is_tiny && terms > (sizes[1] <= 32 ? 8 : 1) * launch_work)) return nullptr;
    const NodeRef all = apply(graph, Op::Multiply, {with_new_axis(graph, a, rank), with_new_axis(graph, b, rank - 2)});
    return reduce(graph, expr::Reduction::Sum, all, {std::int64_t(rank) - 1}, false);
}

NodeRef quickest_form(expr::Graph& graph, NodeRef product, const Nodes& users, const Target& target) {
    NodeRef form = target.gpu ? as_sums(graph, product) : nullptr;
    if (!form && target.gpu) form = product_of_halves(graph, product, users);
    if (!form && is_worth_a_triangle(graph, product, target)) {
        if (target.gpu) form = split_gram(graph, product->inputs[0]->inputs[1]);
        if (!form) form = by_triangle(graph, product);
    }
    if (!form && target.has_quick_tf32() && !target.fast_maths) form = split_product(graph, product);
    return form ? form : product;
}

}  // namespace

Nodes specialise_products(expr::Graph& graph, const Nodes& outputs, const Target& target) {
    const Nodes nodes = expr::needed_by(outputs);
    if (std::ranges::none_of(nodes, is_product)) return outputs;
    const auto users = expr::users_of(nodes, outputs);
    // A sum that a kernel reads anyway is added there for nothing.
    const auto is_stored = [&](NodeRef sum) {
        return std::ranges::any_of(users.at(sum), [](NodeRef user) {
            return !user || user->op == Op::Routine || user->op == Op::Loop ||
                   (user->op == Op::Add && std::ranges::any_of(user->inputs, is_product));
        });
    };
    return rewrite(graph, outputs, [&](NodeRef old, NodeRef node) {
        if (is_product(node)) return quickest_form(graph, node, users.at(old), target);
        if (node->op != Op::Add || !is_stored(old)) return node;
        for (const int side : {1, 0}) {
            const NodeRef product = node->inputs[side], other = node->inputs[1 - side];
            if (!is_product(product) || product->inputs[0]->inputs.size() > 2 || product->shape != node->shape ||
                other->shape != node->shape || product->loops != node->loops || users.at(old->inputs[side]).size() > 1)
                continue;
            const Nodes& factors = product->inputs[0]->inputs;
            const std::vector<std::int64_t>& attrs = product->inputs[0]->attrs;
            return call_routine(graph, Routine::MatMul, {factors[0], factors[1], other},
                                {attrs.begin() + 1, attrs.end()})[0];
        }
        return node;
    });
}

}  // namespace kiln::jit
