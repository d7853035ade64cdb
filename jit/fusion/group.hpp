#pragma once

// What fusion hands to the kernel builder.

#include <algorithm>
#include <set>
#include <unordered_map>

#include "jit/fusion/traits.hpp"

namespace kiln::jit {

// One array that a kernel writes.
struct Root {
    enum class Kind : std::uint8_t {
        Store,
        Pieces,   // The first stage of a Reduce: the state of each piece of its axis.
        Scatter,  // The indices and values of a Scatter.
        Return,   // What a slot of a raw kernel gives.
    };

    Kind kind;
    NodeRef node;
    Place to;
};

// The roots that share a kernel, and so a domain.
struct Group {
    Shape domain;
    std::vector<Root> roots = {};
    Mode mode = Mode::Free;
    // The axis of a scan. In a Row kernel, the first axis of the domain that lies along a row, or 0 if none does.
    std::size_t axis = 0;
    // The lengths of what a Row kernel's teams walk.
    std::set<std::int64_t> lengths = {};
    // Stored nodes that this kernel computes, where others load them.
    std::set<NodeRef> computes = {};
    // The loops and long reductions that it has taken in so far.
    std::set<NodeRef> loops = {};
};

// What all the kernels of a plan share.
struct Storage {
    const expr::Graph& graph;
    const Survey& survey;
    const Target& target;
    Plan& plan;
    std::unordered_map<NodeRef, Place> homes = {};
    // For a Reduce in two stages, the buffer between them.
    std::unordered_map<NodeRef, int> pieces = {};
    std::unordered_map<std::string, int> source_positions = {};

    int add_source(std::string source) {
        const auto [known, is_new] = source_positions.try_emplace(source, int(plan.sources.size()));
        if (is_new) plan.sources.push_back(std::move(source));
        return known->second;
    }
    int add_buffer(Buffer buffer) {
        plan.buffers.push_back(std::move(buffer));
        return static_cast<int>(plan.buffers.size()) - 1;
    }
};

// The size of a long reduction's or a scan's State in prelude/reducers.h.
inline int state_bytes(NodeRef node) {
    const DType dtype = computed_as(node->inputs[0]->dtype);
    if (expr::finds_position(expr::reduction_of(node))) return 16;
    return size_of(dtype) * (expr::reduction_of(node) == expr::Reduction::Sum && is_inexact(dtype) ? 2 : 1);
}

// None of the groups reads what another writes. On a GPU, small ones share a launch.
std::vector<Launch> build_kernels(const std::vector<const Group*>& groups, Storage& storage);
// `arrays` are those of its arguments, and then its results.
Launch build_raw_kernel(NodeRef node, const std::vector<Place>& arrays, Storage& storage);

}  // namespace kiln::jit
