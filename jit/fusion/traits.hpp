#pragma once

// What fusion needs to know about each node before it decides anything.

#include "expr/limits.hpp"
#include "jit/plan.hpp"

namespace kiln::jit {

// How a kernel runs along the axis of a reduction or a scan.
enum class Mode : std::uint8_t {
    Free,        // It has none.
    Column,      // Each lane walks the axis on its own.
    Row,         // A team's lanes share the axis.
    SerialScan,  // As Column.
    TileScan,    // Teams take tiles of the last axis, and look back for what came before.
};

using expr::short_axis;
inline constexpr std::int64_t short_table = 8;
// Each reshape in a row of views lengthens the index of all before it.
inline constexpr int most_views = 32;
// In the units of the op table's costs.
inline constexpr double load_cost = 8;
inline constexpr double assumed_trips = 64;
// A GPU's kernel of this many elements has a thread for each under way at once.
inline constexpr std::int64_t small_domain = 1 << 15;
// The terms that a GPU adds up in the time of a launch.
inline constexpr std::int64_t launch_work = 1 << 22;

struct Traits {
    // Of one element, if nothing that it needs is stored.
    double cost = 0;
    // The size of the largest stored array that it is made from.
    std::int64_t footprint = 0;
    // Of the reduction or scan that it is, or that it follows element by element.
    Mode mode = Mode::Free;
    std::int64_t length = 0;
    // A long reduction with few results first reduces pieces of this length, in a kernel of its own.
    std::int64_t piece = 0;
    Mode piece_mode = Mode::Free;
    bool has_short_pieces = false;
    // A reduction whose inputs are so much smaller than its work that they stay in the cache.
    bool is_cached = false;
    // How many loops, one after another, may lie between it and memory.
    int loop_depth = 0;
    int consumers = 0;
    // How many views in a row end in it.
    int views = 0;
    // The elements that libraries read of it, through any views.
    std::int64_t read_by_libraries = 0;
    // A Loop that runs inside a kernel, and the nodes that vary with it.
    bool in_kernel = false;
    bool mixes_state = false;
    bool always_stored = false;
};

class Survey {
public:
    Survey(const expr::Graph& graph, const Nodes& nodes, const std::vector<InputLayout>& inputs, const Target& target);

    const Traits& operator[](NodeRef node) const { return traits_[node->id]; }

private:
    void describe(NodeRef node);
    void describe_reduction(NodeRef node);
    void describe_loop(NodeRef node);
    double cost_of_walking(NodeRef node, std::size_t axis) const;

    const std::vector<InputLayout>& inputs_;
    const Target& target_;
    std::vector<Traits> traits_;
};

// Where a loop's state can live. In a kernel, each element needs either only its own state of the iteration before, or
// only that of its neighbours along short axes.
enum class LoopState : std::uint8_t { InMemory, Elementwise, Mixed };
LoopState state_of(const expr::LoopParts& loop, const Nodes& body, const Survey& survey, const Target& target);

inline bool is_view(NodeRef node) { return node->op == expr::Op::View || node->op == expr::Op::Reshape; }
inline NodeRef base_of(NodeRef node) {
    while (is_view(node)) node = node->inputs[0];
    return node;
}
inline std::int64_t reduced_length(NodeRef node) { return node->inputs[0]->size() / node->size(); }
inline bool is_long_reduction(NodeRef node) {
    return node->op == expr::Op::Reduce && reduced_length(node) > short_axis;
}

}  // namespace kiln::jit
