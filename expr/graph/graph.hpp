#pragma once

#include <deque>
#include <functional>
#include <span>
#include <unordered_set>
#include <vector>

#include "expr/error.hpp"
#include "expr/graph/raw_kernel.hpp"
#include "expr/ops.hpp"
#include "expr/scalar.hpp"
#include "expr/shape.hpp"

namespace kiln::expr {

// When a value becomes known. All but Device are scalars that the host computes and kernels receive.
enum class Origin : std::uint8_t { Literal, Plan, Call, Device };

struct Node;
using NodeRef = const Node*;
using Nodes = std::vector<NodeRef>;

struct Node {
    Op op;
    DType dtype;
    Shape shape = {};
    Nodes inputs = {};
    std::vector<std::int64_t> attrs = {};
    // A Python number: it takes the dtype of the array that it meets.
    bool weak = false;
    // A host scalar's value in the call that was traced.
    Scalar value = {};

    // The graph fills in the rest. Inputs have lower ids than their users.
    std::uint32_t id = 0;
    Origin origin = Origin::Device;
    // Bit d is set if the value changes with the enclosing loop at depth d.
    std::uint32_t loops = 0;
    // The latest per-element condition under which this value, or one that it is made of, was assigned.
    std::int64_t region = 0;
    // Whether it is made of a Lane, and so has no value of its own.
    bool in_lane = false;
    // The Result nodes of a Routine or a Loop.
    Nodes results = {};

    bool on_host() const { return origin != Origin::Device; }
    std::int64_t size() const { return element_count(shape); }
    std::size_t rank() const { return shape.size(); }
};

// What `add_with_results` needs to know of a result that is like `node`.
inline Node type_like(NodeRef node) {
    return {.op = Op::Result, .dtype = node->dtype, .shape = node->shape, .weak = node->weak};
}

// What a Checked node reports. Up to two "{}" in the message take its numbers.
struct Check {
    ErrorKind kind;
    std::string message;
    Span span;

    [[noreturn]] void raise(std::int64_t first, std::int64_t second) const;
};

// Owns interned, immutable nodes: equal nodes are one node.
class Graph {
public:
    Graph() = default;
    Graph(const Graph&) = delete;
    Graph& operator=(const Graph&) = delete;

    // Host scalars are evaluated as they are added, and folded if they are made of literals.
    NodeRef add(Node node);
    // Adds a Routine or a Loop, and one Result for the dtype, shape and weakness of each of `results`.
    Nodes add_with_results(Node node, std::vector<Node> results);

    // Counts steps of work against their limit.
    void spend(std::size_t steps);

    std::size_t size() const { return nodes_.size(); }
    NodeRef operator[](std::size_t id) const { return &nodes_[id]; }

    // Computes an elementwise node from one element of each input.
    Scalar evaluate_element(const Node& node, std::span<const Scalar> inputs) const;

    std::vector<std::vector<Scalar>> tables;
    std::vector<Check> checks;
    std::vector<RawLaunch> kernels;
    // Long work on the graph calls this now and then. It may throw.
    void (*poll)() = [] {};
    // The outermost per-element condition that is being traced, or 0.
    std::int64_t open_region = 0;

private:
    struct Identity {
        std::size_t operator()(NodeRef node) const;
        bool operator()(NodeRef a, NodeRef b) const;
    };

    std::deque<Node> nodes_;
    std::unordered_set<NodeRef, Identity, Identity> interned_;
    std::size_t steps_ = 0;
};

// The nodes that `roots` need, inputs first. The inputs of nodes that `stop` accepts are not followed.
Nodes needed_by(const Nodes& roots, const std::function<bool(NodeRef)>& stop = {});

// The attrs of a View or an Update: index[axis] = start(axis) + the sum over r of step(axis, r) * result_index[r].
class IndexMap {
public:
    IndexMap(std::size_t source_rank, std::size_t result_rank)
        : attrs(source_rank * (result_rank + 1)), width_(result_rank + 1) {}
    explicit IndexMap(const Node& node)
        : attrs(node.attrs), width_((node.op == Op::Update ? node.inputs[1]->rank() : node.rank()) + 1) {}

    std::int64_t& start(std::size_t axis) { return attrs[axis * width_]; }
    std::int64_t start(std::size_t axis) const { return attrs[axis * width_]; }
    std::int64_t& step(std::size_t axis, std::size_t r) { return attrs[axis * width_ + 1 + r]; }
    std::int64_t step(std::size_t axis, std::size_t r) const { return attrs[axis * width_ + 1 + r]; }
    std::size_t source_rank() const { return attrs.size() / width_; }
    std::size_t result_rank() const { return width_ - 1; }

    // The strides of the view of an array with `strides`; adds the position of its first element to `offset`.
    Shape apply(const Shape& strides, std::int64_t& offset) const;

    std::vector<std::int64_t> attrs;

private:
    std::size_t width_;
};

// The parts of a Loop node. Slot 0 carries the bool that says whether (each element of) the loop goes on.
struct LoopParts {
    explicit LoopParts(NodeRef loop);

    // Whether `node` is recomputed on each iteration of this loop.
    bool varies(NodeRef node) const { return (node->loops >> depth & 1U) != 0; }
    bool is_own_leaf(NodeRef node) const {
        return (node->op == Op::Carried || node->op == Op::Counter) && node->attrs[0] == identity;
    }
    // Whether nothing but its count ends the loop.
    bool runs_out() const {
        return is_own_leaf(nexts[0]) && starts[0]->op == Op::Constant && starts[0]->value.integer != 0;
    }
    // The nodes of one iteration, inputs first, and the invariant nodes that they read directly.
    Nodes body() const;

    std::int64_t identity;
    std::int64_t depth;
    NodeRef count;
    Nodes starts;
    Nodes nexts;
};

inline Reduction reduction_of(NodeRef node) { return static_cast<Reduction>(node->attrs[0]); }
inline std::span<const std::int64_t> reduced_axes(NodeRef node) { return std::span(node->attrs).subspan(1); }
// The extents that a Reduce node runs over.
Shape reduced_extents(NodeRef node);

}  // namespace kiln::expr
