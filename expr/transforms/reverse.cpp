// Reverse mode. A node that is linear has a transpose; any other is linearised first, by its forward rule.

#include <algorithm>
#include <limits>
#include <ranges>
#include <set>
#include <unordered_set>

#include "expr/graph/rewrite.hpp"
#include "expr/graph/routines.hpp"
#include "expr/transforms/transforms.hpp"

namespace kiln::expr {
namespace {

class Reverse {
public:
    Reverse(Tracer& tracer, const Nodes& marks, const Nodes& outputs)
        : tracer_(tracer), graph_(tracer.graph()), marks_(marks.begin(), marks.end()), active_(marks_) {
        const std::uint32_t first = std::ranges::min(marks, {}, &Node::id)->id;
        nodes_ = needed_by(outputs, [&](NodeRef node) { return node->id < first || marks_.contains(node); });
        while (spread_activity()) {
        }
    }

    void add(NodeRef node, NodeRef cotangent) {
        if (!cotangent || !active_.contains(node)) return;
        NodeRef& total = cotangents_[node];
        total = sum_of(graph_, total, summed_to(cotangent, node));
    }

    void run() {
        for (const NodeRef node : std::views::reverse(nodes_)) {
            if (node->op == Op::Loop) pull_through_loop(node);
            const bool ends_loop = node->op == Op::Result && node->inputs[0]->op == Op::Loop;
            if (cotangent(node) && !ends_loop && !marks_.contains(node)) pull(node, cotangent(node));
        }
    }

    // A loop that is recorded for `nodes` need not also run for its results alone.
    Nodes sharing_loops(Nodes nodes) {
        for (const Recorded& loop : recorded_) {
            const Nodes needed = needed_by(nodes);
            if (std::ranges::count(needed, loop.recorder) == 0) continue;
            NodeMap results;
            for (std::size_t slot = 0; slot < loop.plain->results.size(); ++slot)
                results[loop.plain->results[slot]] = loop.recorder->results[slot];
            nodes = substitute(graph_, nodes, results);
        }
        return nodes;
    }

    NodeRef cotangent(NodeRef node) const { return cotangents_.contains(node) ? cotangents_.at(node) : nullptr; }

private:
    struct Recorded {
        NodeRef plain, recorder;
    };

    bool is_active(NodeRef node) const { return active_.contains(node); }

    // Finds the nodes that change with the marks. False once there are no more.
    bool spread_activity() {
        const std::size_t before = active_.size() + active_slots_.size();
        for (const NodeRef node : nodes_) {
            if (node->op == Op::Loop) {
                const LoopParts loop(node);
                for (std::size_t slot = 0; slot < loop.starts.size(); ++slot)
                    if (is_active(loop.starts[slot]) || is_active(loop.nexts[slot]))
                        active_slots_.emplace(loop.identity, slot);
            }
            if (!is_inexact(node->dtype) || stops_gradient(node)) continue;
            const bool ends_loop = node->op == Op::Result && node->inputs[0]->op == Op::Loop;
            if (node->op == Op::Carried ? active_slots_.contains({node->attrs[0], node->attrs[2]})
                : ends_loop             ? active_slots_.contains({node->inputs[0]->attrs[0], node->attrs[0]})
                            : std::ranges::any_of(operands_of(node), [this](NodeRef n) { return is_active(n); }))
                active_.insert(node);
        }
        return active_.size() + active_slots_.size() > before;
    }

    // Undoes a broadcast and a cast.
    NodeRef summed_to(NodeRef cotangent, NodeRef node) {
        cotangent = broadcast_to(graph_, cotangent, broadcast(cotangent->shape, node->shape));
        const std::size_t added = cotangent->rank() - node->rank();
        std::vector<std::int64_t> axes;
        for (std::size_t axis = 0; axis < cotangent->rank(); ++axis)
            if (axis < added || node->shape[axis - added] != cotangent->shape[axis]) axes.push_back(std::int64_t(axis));
        if (!axes.empty())
            cotangent = reshape(graph_, reduce(graph_, Reduction::Sum, cotangent, axes, true), node->shape);
        return fitted(graph_, cotangent, node);
    }

    bool is_linear(NodeRef node) const {
        if (node->op == Op::Reduce || node->op == Op::Scan) return reduction_of(node) == Reduction::Sum;
        if (node->op != Op::Result) return true;
        const Routine routine = routine_of(node->inputs[0]);
        const bool solves = routine == Routine::Solve || routine == Routine::SolveTriangular;
        return routine == Routine::MatMul || routine == Routine::Fft || (solves && !is_active(operands_of(node)[0]));
    }

    void pull(NodeRef node, NodeRef cotangent) {
        const Nodes& operands = operands_of(node);
        if (is_linear(node)) {
            for (std::size_t i = 0; i < operands.size(); ++i) {
                if (!is_active(operands[i])) continue;
                const NodeRef part = in_table(node->op) ? times_partial(tracer_, node, i, cotangent, true)
                                                        : transposed(tracer_, node, i, cotangent);
                // A factor that is the same everywhere still counts once for each element.
                if (part) add(operands[i], is_elementwise(node->op) ? broadcast_to(graph_, part, node->shape) : part);
            }
            return;
        }
        Nodes tangents, marks;
        for (const NodeRef operand : operands)
            tangents.push_back(is_active(operand) ? marks.emplace_back(mark(tracer_, operand)) : nullptr);
        const Nodes parts = pull_back(tracer_, marks, {tangent_of(tracer_, node, tangents)}, {cotangent});
        for (std::size_t i = 0; i < marks.size(); ++i) add(marks[i]->inputs[0], parts[i]);
    }

    // The loop's body once more, on other values, with `replaced` in the place of what it reads from outside.
    Nodes replay(const LoopParts& loop, const Nodes& carried, NodeRef counter, const NodeMap& replaced = {}) {
        Forward copy(tracer_);
        for (const NodeRef node : invariants_of(loop))
            copy.bind(node, {replaced.contains(node) ? replaced.at(node) : node});
        for (const NodeRef node : loop.body())
            if (loop.is_own_leaf(node)) copy.bind(node, {node->op == Op::Counter ? counter : carried[node->attrs[2]]});
        Nodes nexts;
        for (const Image& image : copy.images(loop.nexts)) nexts.push_back(image.node);
        return nexts;
    }

    // Runs the loop again, with one more slot that counts how far it gets.
    NodeRef iterations_run(const LoopParts& loop) {
        if (loop.runs_out()) return loop.count;
        LoopBuilder built(tracer_, loop.depth);
        Nodes carried;
        for (const NodeRef start : loop.starts) carried.push_back(built.carry(start));
        const NodeRef steps = built.carry(broadcast_to(graph_, constant(graph_, {}, DType::I64), carried[0]->shape));
        Nodes nexts = replay(loop, carried, built.counter());
        nexts.push_back(apply(graph_, Op::Add, {steps, cast(graph_, carried[0], DType::I64)}));
        const NodeRef counts = reshape(graph_, built.finish(loop.count, nexts).back(), {-1});
        return counts->size() == 0 ? literal(graph_, std::int64_t{0})
                                   : reduce(graph_, Reduction::Max, counts, {0}, false);
    }

    // Each slot's value at the start of each iteration, one after another. The planner drops those that nobody reads.
    Nodes record(const LoopParts& loop, std::int64_t most) {
        LoopBuilder built(tracer_, loop.depth);
        Nodes carried;
        for (const NodeRef start : loop.starts) carried.push_back(built.carry(start));
        Nodes nexts = replay(loop, carried, built.counter());
        for (const NodeRef value : carried) {
            const NodeRef tape =
                built.carry(broadcast_to(graph_, constant(graph_, {}, value->dtype), {most * value->size()}));
            nexts.push_back(scatter(graph_, tape, places_on_tape(value, built.counter()),
                                    reshape(graph_, cast(graph_, value, value->dtype), {value->size()}),
                                    Collision::Impossible));
        }
        const Nodes results = built.finish(loop.count, nexts);
        return {results.begin() + std::ssize(carried), results.end()};
    }

    NodeRef places_on_tape(NodeRef value, NodeRef iteration) {
        const NodeRef size = extent(graph_, value->size(), {value->id, -1});
        return apply(graph_, Op::Add, {apply(graph_, Op::Multiply, {iteration, size}), iota(graph_, value->size())});
    }

    void pull_through_loop(NodeRef node) {
        if (std::ranges::none_of(node->results, [this](NodeRef result) { return cotangent(result); })) return;
        const LoopParts loop(node);
        const NodeRef count = iterations_run(loop);
        const bool is_counted = !is_literal(loop.count, std::numeric_limits<std::int64_t>::max());
        const NodeRef bound = is_counted && loop.count->on_host() ? loop.count : count;
        if (bound->loops != 0 || bound->in_lane)
            fail(ErrorKind::Value,
                 "grad needs to know how often a loop can run, and here that differs between lanes or iterations; "
                 "give the loop a fixed range and a break, or use jvp");
        const std::int64_t most = tracer_.known(bound).integer;
        check_shape({most, std::ranges::max(loop.starts, {}, &Node::size)->size()});
        const Nodes tapes = record(loop, most);
        recorded_.push_back({node, tapes[0]->inputs[0]});

        LoopBuilder built(tracer_, loop.depth);
        Nodes nexts{built.carry(constant(graph_, {.integer = 1}, DType::Bool))};
        const NodeRef last = apply(graph_, Op::Subtract, {count, literal(graph_, std::int64_t{1})});
        // Under vmap, a lane that has ended goes on counting.
        const NodeRef back = apply(graph_, Op::Subtract, {last, built.counter()});
        const NodeRef iteration =
            cast(graph_, apply(graph_, Op::Maximum, {back, literal(graph_, std::int64_t{0})}), DType::I64, true);
        Nodes values, marks, receivers, slots_out, seeds;
        for (std::size_t slot = 0; slot < tapes.size(); ++slot) {
            const NodeRef start = loop.starts[slot], result = node->results[slot];
            const NodeRef flat = most == 0 ? start : gather(graph_, tapes[slot], {places_on_tape(start, iteration)});
            values.push_back(slot == 0 && loop.runs_out() ? start
                                                          : fitted(graph_, reshape(graph_, flat, start->shape), start));
            if (!active_slots_.contains({loop.identity, slot})) continue;
            marks.push_back(values.back() = mark(tracer_, values.back()));
            receivers.push_back(start);
            seeds.push_back(built.carry(fitted(graph_, cotangent(result), result)));
        }
        NodeMap replaced;
        for (const NodeRef invariant : invariants_of(loop)) {
            if (!is_active(invariant)) continue;
            marks.push_back(replaced[invariant] = mark(tracer_, invariant));
            receivers.push_back(invariant);
        }
        const Nodes after = replay(loop, values, iteration, replaced);
        for (std::size_t slot = 0; slot < tapes.size(); ++slot)
            if (active_slots_.contains({loop.identity, slot})) slots_out.push_back(after[slot]);
        const Nodes parts = pull_back(tracer_, marks, slots_out, seeds);
        for (std::size_t i = 0; i < marks.size(); ++i) {
            const NodeRef so_far = i < seeds.size() ? nullptr : built.carry(fitted(graph_, nullptr, marks[i]));
            nexts.push_back(fitted(graph_, sum_of(graph_, so_far, parts[i]), marks[i]));
        }
        const Nodes results = built.finish(count, nexts);
        for (std::size_t i = 0; i < marks.size(); ++i) add(receivers[i], results[i + 1]);
    }

    Tracer& tracer_;
    Graph& graph_;
    std::unordered_set<NodeRef> marks_, active_;
    // By a loop's identity.
    std::set<std::pair<std::int64_t, std::int64_t>> active_slots_;
    Nodes nodes_;
    NodeMap cotangents_;
    // The latest loop comes first.
    std::vector<Recorded> recorded_;
};

}  // namespace

Nodes pull_back(Tracer& tracer, const Nodes& marks, const Nodes& outputs, const Nodes& cotangents) {
    if (marks.empty()) return {};
    Reverse reverse(tracer, marks, outputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) reverse.add(outputs[i], cotangents[i]);
    reverse.run();
    Nodes found;
    for (const NodeRef marked : marks) found.push_back(reverse.cotangent(marked));
    return found;
}

Nodes gradients_and_values(Tracer& tracer, const Nodes& marks, NodeRef output, const Nodes& values) {
    if (marks.empty()) return values;
    Reverse reverse(tracer, marks, {output});
    reverse.add(output, fitted(tracer.graph(), literal(tracer.graph(), 1.0), output));
    reverse.run();
    Nodes found;
    for (const NodeRef marked : marks) found.push_back(fitted(tracer.graph(), reverse.cotangent(marked), marked));
    found.insert(found.end(), values.begin(), values.end());
    return reverse.sharing_loops(std::move(found));
}

}  // namespace kiln::expr
