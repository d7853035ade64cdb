#pragma once

// Passes that shape matrix products for the libraries. They run before fusion, and give the new outputs.

#include "expr/graph/routines.hpp"
#include "jit/plan.hpp"

namespace kiln::jit {

// Where a large product only feeds smaller results, computes those from one block of it after another.
Nodes block_chains(expr::Graph& graph, Nodes outputs, const Target& target);
// Computes one triangle of `h.T @ h`, uses tensor cores where they are accurate, and lets the library add `c` in
// `c + a @ b`.
Nodes specialise_products(expr::Graph& graph, const Nodes& outputs, const Target& target);

// These give null where they do not apply. float32 `h.T @ h` from float16 parts, and a product from TF32 parts.
NodeRef split_gram(expr::Graph& graph, NodeRef h);
NodeRef split_product(expr::Graph& graph, NodeRef product);
// The same product from the 16-bit arrays that its factors widen. A null user stands for an output.
NodeRef product_of_halves(expr::Graph& graph, NodeRef product, const Nodes& users);

inline bool is_product(NodeRef node) {
    return node->op == expr::Op::Result && node->inputs[0]->op == expr::Op::Routine &&
           expr::routine_of(node->inputs[0]) == expr::Routine::MatMul;
}

}  // namespace kiln::jit
