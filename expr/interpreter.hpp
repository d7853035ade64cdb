#pragma once

#include <functional>
#include <unordered_map>

#include "expr/graph/graph.hpp"

namespace kiln::expr {

// Evaluates a graph node by node and element by element, with no fusion. It is the reference for the compilers, and
// the CPU's stand-in for them in a build without LLVM.
class Interpreter {
public:
    // A node's elements in row-major order.
    using Elements = std::vector<Scalar>;
    // Gives the results of a Routine node from its operands.
    using Library = std::function<std::vector<Elements>(NodeRef, const std::vector<const Elements*>&)>;

    explicit Interpreter(const Graph& graph, Library library = {}) : graph_(graph), library_(std::move(library)) {}

    // Inputs must be bound. An Argument that is not has the value that it was traced with.
    void bind(NodeRef node, Elements elements) { values_[node] = std::move(elements); }
    const Elements& evaluate(NodeRef node);

private:
    Elements compute(NodeRef node);
    Elements map(NodeRef node) const;
    Elements gather(NodeRef node) const;
    Elements reduce(NodeRef node) const;
    Elements scan(NodeRef node) const;
    Elements concatenate(NodeRef node) const;
    Elements scatter(NodeRef node) const;
    Elements random(NodeRef node) const;
    void run_loop(NodeRef node);
    const Elements& input(NodeRef node, std::size_t position) const { return values_.at(node->inputs[position]); }

    const Graph& graph_;
    Library library_;
    std::unordered_map<NodeRef, Elements> values_;
};

}  // namespace kiln::expr
