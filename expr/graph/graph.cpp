#include "expr/graph/graph.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "expr/limits.hpp"

namespace kiln::expr {
namespace {

// Python's integers never wrap, so a result that does not fit is refused instead.
void check_weak_integer(Op op, DType dtype, std::span<const Scalar> inputs) {
    const auto exact = [&](std::size_t i) {
        return dtype == DType::U64 ? static_cast<long double>(static_cast<std::uint64_t>(inputs[i].integer))
                                   : static_cast<long double>(inputs[i].integer);
    };
    long double result = 0;
    switch (op) {
    case Op::Add: result = exact(0) + exact(1); break;
    case Op::Subtract: result = exact(0) - exact(1); break;
    case Op::Multiply: result = exact(0) * exact(1); break;
    case Op::Negative: result = -exact(0); break;
    case Op::Power: result = std::pow(exact(0), exact(1)); break;
    case Op::ShiftLeft: result = exact(0) * std::pow(2.0L, exact(1)); break;
    default: return;
    }
    const long double lowest = dtype == DType::U64 ? 0.0L : -0x1p63L;
    if (result < lowest || result >= lowest + 0x1p64L)
        fail(ErrorKind::Value, "the integer result, about {:.3g}, does not fit {}; write one operand as a float",
             static_cast<double>(result), name_of(dtype));
}

Scalar cast_element(const Node& node, Scalar value) {
    const DType from = node.inputs[0]->dtype;
    const Scalar result = convert(value, from, node.dtype);
    const bool changed_sign = value.integer < 0 && is_unsigned(from) != is_unsigned(node.dtype);
    if (!node.attrs.empty() && (result.integer != value.integer || changed_sign))
        fail(ErrorKind::Value, "the integer {} does not fit {}", describe(value, from), name_of(node.dtype));
    return result;
}

Origin origin_of(const Node& node) {
    switch (node.op) {
    case Op::Constant: return Origin::Literal;
    case Op::Extent: return Origin::Plan;
    case Op::Argument: return Origin::Call;
    case Op::Mark: return std::max(Origin::Plan, node.inputs[0]->origin);
    default:
        if (!is_elementwise(node.op)) return Origin::Device;
        return std::ranges::max(node.inputs, {}, &Node::origin)->origin;
    }
}

}  // namespace

void Check::raise(std::int64_t first, std::int64_t second) const {
    std::string text = message;
    for (const std::int64_t number : {first, second})
        if (const std::size_t at = text.find("{}"); at != std::string::npos)
            text.replace(at, 2, std::to_string(number));
    throw Error(Error(kind, text).at(span));
}

std::size_t Graph::Identity::operator()(NodeRef node) const {
    std::size_t hash = static_cast<std::size_t>(node->op) * dtype_count + static_cast<std::size_t>(node->dtype);
    const auto add = [&](std::size_t word) { hash = (hash ^ word) * 0x100000001b3ULL; };
    for (const NodeRef input : node->inputs) add(input->id);
    for (const std::int64_t attr : node->attrs) add(attr);
    for (const std::int64_t extent : node->shape) add(extent);
    add(node->value.integer);
    add(std::hash<double>()(node->value.real));
    add(std::hash<double>()(node->value.imag));
    return hash;
}

bool Graph::Identity::operator()(NodeRef a, NodeRef b) const {
    return a->op == b->op && a->dtype == b->dtype && a->weak == b->weak && a->inputs == b->inputs &&
           a->attrs == b->attrs && a->shape == b->shape && identical(a->value, b->value);
}

void Graph::spend(std::size_t steps) {
    const std::size_t before = std::exchange(steps_, steps_ + steps);
    if (steps_ > max_steps)
        fail(ErrorKind::Limit, "the formula is past the limit of 5,000,000 steps of inlining and unrolling");
    if (before / 4096 != steps_ / 4096) poll();
}

NodeRef Graph::add(Node node) {
    spend(1 + node.inputs.size() / 8);
    check_shape(node.shape);
    node.origin = origin_of(node);
    if (node.on_host() && is_elementwise(node.op)) {
        std::vector<Scalar> inputs(node.inputs.size());
        std::ranges::transform(node.inputs, inputs.begin(), &Node::value);
        node.value = evaluate_element(node, inputs);
        if (node.origin == Origin::Literal)
            return add({.op = Op::Constant, .dtype = node.dtype, .weak = node.weak, .value = node.value});
    }
    if (const auto found = interned_.find(&node); found != interned_.end()) return *found;
    if (nodes_.size() % 1024 == 0) poll();
    if (nodes_.size() >= max_nodes)
        fail(ErrorKind::Limit, "the formula is past the limit of 200,000 nodes after inlining");

    for (const NodeRef input : node.inputs) {
        node.loops |= input->loops;
        node.in_lane |= input->in_lane;
        node.region = std::max(node.region, input->region);
    }
    node.in_lane |= node.op == Op::Lane;
    if (node.op == Op::Guarded) node.region = node.attrs[0];
    if (node.op == Op::Carried || node.op == Op::Counter) node.loops |= 1U << node.attrs[1];
    if (node.op == Op::Loop) node.loops &= ~(1U << node.attrs[1]);
    node.id = static_cast<std::uint32_t>(nodes_.size());
    nodes_.push_back(std::move(node));
    return *interned_.insert(&nodes_.back()).first;
}

Nodes Graph::add_with_results(Node node, std::vector<Node> results) {
    Node& owner = nodes_[add(std::move(node))->id];
    for (std::size_t i = owner.results.size(); i < results.size(); ++i) {
        results[i].op = Op::Result;
        results[i].inputs = {&owner};
        results[i].attrs = {static_cast<std::int64_t>(i)};
        owner.results.push_back(add(std::move(results[i])));
    }
    return owner.results;
}

Scalar Graph::evaluate_element(const Node& node, std::span<const Scalar> inputs) const {
    switch (node.op) {
    case Op::Cast: return cast_element(node, inputs[0]);
    case Op::Select: return inputs[0].integer ? inputs[1] : inputs[2];
    case Op::Guarded:
    case Op::Mark: return inputs[0];
    case Op::Checked:
        if (inputs[1].integer) checks[node.attrs[0]].raise(inputs[2].integer, inputs[3].integer);
        return inputs[0];
    default: break;
    }
    if (node.weak && node.on_host() && kind_of(node.dtype) == Integer) check_weak_integer(node.op, node.dtype, inputs);
    return evaluate(node.op, node.inputs[0]->dtype, inputs.front(), inputs.back());
}

Nodes needed_by(const Nodes& roots, const std::function<bool(NodeRef)>& stop) {
    std::unordered_set<NodeRef> seen;
    Nodes found;
    const auto visit = [&](const Nodes& nodes) {
        for (const NodeRef node : nodes)
            if (seen.insert(node).second) found.push_back(node);
    };
    visit(roots);
    for (std::size_t next = 0; next < found.size(); ++next)
        if (!stop || !stop(found[next])) visit(found[next]->inputs);
    std::ranges::sort(found, {}, &Node::id);
    return found;
}

Shape IndexMap::apply(const Shape& strides, std::int64_t& offset) const {
    Shape result(result_rank());
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
        offset += start(axis) * strides[axis];
        for (std::size_t r = 0; r < result.size(); ++r) result[r] += step(axis, r) * strides[axis];
    }
    return result;
}

LoopParts::LoopParts(NodeRef loop) : identity(loop->attrs[0]), depth(loop->attrs[1]), count(loop->inputs[0]) {
    const auto first = loop->inputs.begin() + 1;
    const auto middle = first + (loop->inputs.end() - first) / 2;
    starts.assign(first, middle);
    nexts.assign(middle, loop->inputs.end());
}

Nodes LoopParts::body() const {
    // Bits above this loop's belong to loops nested in it.
    return needed_by(nexts, [this](NodeRef node) { return node->loops >> depth == 0; });
}

Shape reduced_extents(NodeRef node) {
    Shape extents;
    for (const std::int64_t axis : reduced_axes(node)) extents.push_back(node->inputs[0]->shape[axis]);
    return extents;
}

}  // namespace kiln::expr
