#pragma once

// A walk gives each node an image, made from the images of its operands. What depends on nothing that was bound stays
// as it is. A loop that changes becomes a new loop, since two loops must not share their carried values.

#include "expr/graph/rewrite.hpp"
#include "expr/trace/tracer.hpp"

namespace kiln::expr {

struct Image {
    NodeRef node;
    // One for each direction, or none at all. Null is zero.
    Nodes tangents = {};
    // Whether `node` has a new first axis, of lanes.
    bool batched = false;
};
using Images = std::vector<Image>;

class Walk {
public:
    explicit Walk(Tracer& tracer) : tracer_(tracer), graph_(tracer.graph()) {}
    Walk(const Walk&) = delete;
    virtual ~Walk() = default;

    void bind(NodeRef node, Image image) { images_[node] = std::move(image); }
    Images images(const Nodes& roots);

protected:
    // Each is called only if something that the node reads has changed.
    virtual Image visit(NodeRef node, const Images& operands) = 0;
    virtual Images visit_loop(const LoopParts& loop) = 0;
    // The images of the loop's next values, given those of its carried values and its counter.
    Images iterate(const LoopParts& loop, const Images& carried, NodeRef counter);

    Tracer& tracer_;
    Graph& graph_;

private:
    bool changes_any(const Nodes& nodes);

    std::unordered_map<NodeRef, Image> images_;
};

// A new loop, made slot by slot. The first slot is the flag.
class LoopBuilder {
public:
    LoopBuilder(Tracer& tracer, std::int64_t depth)
        : graph_(tracer.graph()), identity_(tracer.fresh_identity()), depth_(depth) {}

    NodeRef counter() const;
    // Adds a slot, and gives its value inside the body.
    NodeRef carry(NodeRef start);
    // Gives each slot's final value.
    Nodes finish(NodeRef count, const Nodes& nexts) const;

private:
    Graph& graph_;
    std::int64_t identity_, depth_;
    Nodes starts_;
};

// A routine's result stands for the routine, so its operands are the routine's.
const Nodes& operands_of(NodeRef node);
NodeRef with_operands(Graph& graph, NodeRef node, Nodes operands);
// `value` with the dtype and shape of `like`. Null is zero.
NodeRef fitted(Graph& graph, NodeRef value, NodeRef like);
// The values that the loop's body reads and that are the same on every iteration.
Nodes invariants_of(const LoopParts& loop);

}  // namespace kiln::expr
