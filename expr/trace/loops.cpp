// Loops. A loop is traced once into a Loop node, again until the types of its carried values stop changing. It is
// unrolled instead if it runs over a tuple, or if its body needs to know a value that changes with it. Its first
// iteration is peeled off if that turns a number into an array, or an array into a number, in a way that shows.

#include <algorithm>
#include <limits>

#include "expr/syntax/names.hpp"
#include "expr/trace/tracer.hpp"

namespace kiln::expr {
namespace {

using Is = Term::Kind;

constexpr std::size_t max_loop_depth = 30;
constexpr int max_retypings = 16;

using Counts = std::map<std::string_view, int>;

void count_reads(std::span<const Statement> block, Counts& counts);

void count_reads(const Expression& expression, Counts& counts) {
    if (expression.kind == Expression::Kind::Name) ++counts[expression.text];
    if (expression.definition) count_reads(expression.definition->body, counts);
    for (const Expression& child : expression.children) count_reads(child, counts);
}

void count_reads(std::span<const Statement> block, Counts& counts) {
    for (const Statement& statement : block) {
        for (const Expression& target : statement.targets)
            if (target.kind != Expression::Kind::Name || statement.kind == Statement::Kind::Augment)
                count_reads(target, counts);
        count_reads(statement.value, counts);
        count_reads(statement.body, counts);
        count_reads(statement.otherwise, counts);
    }
}

Nodes appended(Nodes nodes, NodeRef last) {
    nodes.push_back(last);
    return nodes;
}

bool same_type(NodeRef a, NodeRef b) { return a->dtype == b->dtype && a->weak == b->weak && a->shape == b->shape; }

}  // namespace

struct Tracer::LoopTrace {
    const Statement& statement;
    const Term& range;
    Variables before;
    std::set<std::string> assigned;
    NodeRef trips;
    // Whether each element starts the loop, and the values that go round.
    NodeRef start_alive;
    bool runs_once;
    Variables starts = {};
    std::optional<Reads> reads = {};

    // Of the latest trace of the body.
    std::int64_t identity = 0;
    Variables carried = {};
    NodeRef alive = nullptr;
    Nodes nexts = {};
    std::size_t measured_before = 0;
    bool turns_array_to_number = false;
    // Of any trace: a number whose shape the body asked for became an array.
    bool widens_measured_number = false;
};

NodeRef Tracer::trip_count(const Term& range) { return call_built_in("_trip_count", range.items()).node; }

NodeRef Tracer::range_item(const Term& range, NodeRef position) {
    return binary("+", range.items()[0], binary("*", position, range.items()[2])).node;
}

void Tracer::run_loop(const Statement& statement) {
    const bool is_for = statement.kind == Statement::Kind::For;
    const Term items = is_for ? evaluate(statement.value) : Term();
    if (items.is_sequence()) return unroll(statement, items);
    if (is_for && !items.is(Is::Range))
        fail_at(statement.value.span, ErrorKind::Type, "'for' runs over a range or a tuple, not {}", describe(items));
    repeat(statement, items);
}

void Tracer::repeat(const Statement& statement, const Term& range) {
    const Names assigned = assigned_names({&statement, 1});
    const Variables before = snapshot(assigned);
    const std::int64_t draws = draws_;
    bool unrolls = false;
    try {
        if (roll(statement, range)) return;
    } catch (const NeedsUnrolling& need) {
        if (need.loops >> counters_.size() == 0) throw;
        unrolls = true;
    }
    restore(assigned, before);
    draws_ = draws;
    unrolls ? unroll(statement, range) : peel(statement, range);
}

// `item` is null in a `while`. False if the loop has surely ended.
bool Tracer::run_iteration(const Statement& statement, const Term* item, std::int64_t number) {
    const Descent descent(*this);
    const Setting numbered(iterations_, appended(iterations_, literal(graph_, number)));
    unless_exited(
        [&] { return assigned_names({&statement, 1}); },
        [&] {
            if (item) assign(statement.targets[0], *item);
            if (item ||
                known(as_array(call_built_in("_loop_condition", {truth_of(evaluate(statement.value))}))).integer)
                run(statement.body);
            else
                variables()[broke_flag] = truth(graph_, true);
            variables().erase(continued_flag);
        });
    return !is_literal(has_exited(variables()), 1);
}

void Tracer::unroll(const Statement& statement, const Term& items) {
    std::int64_t number = 0;
    if (statement.kind == Statement::Kind::While) {
        while (run_iteration(statement, nullptr, number++) && !decide(has_exited(variables())).value_or(false)) {
        }
    } else {
        for (const Term& item : unpack(items))
            if (!run_iteration(statement, &item, number++)) break;
    }
    variables().erase(broke_flag);
}

void Tracer::peel(const Statement& statement, const Term& range) {
    const Descent descent(*this);
    const bool is_for = range.is(Is::Range);
    Term first, rest;
    if (is_for) {
        if (!known(compare(">", trip_count(range), literal(graph_, std::int64_t{0}))).integer) return;
        first = range.items()[0];
        rest = range.with_items({binary("+", first, range.items()[2]), range.items()[1], range.items()[2]});
    }
    if (run_iteration(statement, is_for ? &first : nullptr, 0))
        unless_exited([&] { return assigned_names({&statement, 1}); }, [&] { repeat(statement, rest); });
    variables().erase(broke_flag);
}

bool Tracer::is_read_outside(LoopTrace& loop, const std::string& name) {
    if (is_top_level_) return true;
    if (!frame_->reads) count_reads(frame_->closure->definition->body, frame_->reads.emplace());
    if (!loop.reads) count_reads({&loop.statement, 1}, loop.reads.emplace());
    const auto in = [&](const Reads& reads) { return reads.contains(name) ? reads.at(name) : 0; };
    return in(*frame_->reads) > in(*loop.reads);
}

// False if the first iteration must be peeled off.
bool Tracer::roll(const Statement& statement, const Term& range) {
    if (counters_.size() == max_loop_depth) fail(ErrorKind::Limit, "loops are past the limit of nesting 30 deep");
    const bool is_for = range.is(Is::Range);
    const NodeRef endless = literal(graph_, std::numeric_limits<std::int64_t>::max());
    const NodeRef trips = is_for ? trip_count(range) : endless;
    const NodeRef enters =
        is_for ? compare(">", trips, literal(graph_, std::int64_t{0})) : truth_of(evaluate(statement.value));
    const std::optional<bool> entered = decide(enters);
    if (entered == false) return true;

    // A `while` on the side of a condition that is not taken might never end, so it starts under the mask.
    const bool masked =
        mask_->rank() == 0 || ((!is_for || enters->rank() > 0) && try_broadcast(mask_->shape, enters->shape));
    const NodeRef starts_under =
        is_for ? (masked ? first_mask(trips) : truth(graph_, true)) : (masked ? mask_ : mask_for({}));
    const Names assigned = assigned_names({&statement, 1});
    LoopTrace loop{.statement = statement,
                   .range = range,
                   .before = snapshot(assigned),
                   .assigned = assigned,
                   .trips = trips,
                   .start_alive = both(graph_, entered ? truth(graph_, true) : enters, starts_under),
                   .runs_once = entered.has_value()};
    for (const std::string& name : loop.assigned)
        if (loop.before.contains(name) && !loop.before.at(name).is(Is::Unusable))
            loop.starts[name] = map_arrays(loop.before.at(name), [this](const Term& leaf) { return as_array(leaf); });

    const std::int64_t draws = draws_;
    for (int attempt = 0; !trace_iteration(loop); ++attempt) {
        if (attempt == max_retypings) fail(ErrorKind::Value, "the types of this loop's values never settle");
        draws_ = draws;
    }
    if (loop.alive->rank() == 0 && (loop.turns_array_to_number || loop.widens_measured_number)) return false;

    Nodes inputs{trips->rank() == 0 ? trips : endless, cast(graph_, loop.start_alive, DType::Bool)};
    for (const auto& [name, start] : loop.starts) append_arrays(start, inputs);
    std::vector<Node> types;
    for (const NodeRef start : std::span(inputs).subspan(1)) types.push_back(type_like(start));
    inputs.insert(inputs.end(), loop.nexts.begin(), loop.nexts.end());
    const Nodes results = graph_.add_with_results({.op = Op::Loop,
                                                   .dtype = DType::Bool,
                                                   .inputs = std::move(inputs),
                                                   .attrs = {loop.identity, std::ssize(counters_)}},
                                                  std::move(types));

    restore(loop.assigned, loop.before);
    for (const std::string& name : loop.assigned)
        variables()[name] =
            Term(Is::Unusable, "is first assigned in a loop that may not run; give it a value before it");
    std::size_t slot = 1;
    for (const auto& [name, start] : loop.starts)
        variables()[name] = map_arrays(start, [&](const Term&) { return results[slot++]; });
    // `while True` with no break ends only by returning.
    if (!is_for && is_literal(enters, 1) && loop.starts.contains(returned_flag) && !loop.assigned.contains(broke_flag))
        variables()[returned_flag] = truth(graph_, true);
    variables().erase(broke_flag);
    return true;
}

// Traces the body with the current types. False if that changed them.
bool Tracer::trace_iteration(LoopTrace& loop) {
    const Statement& statement = loop.statement;
    const auto depth = std::ssize(counters_);
    loop.identity = ++identities_;
    loop.measured_before = measured_numbers_.size();
    loop.turns_array_to_number = false;
    std::int64_t slot = 0;
    const auto carry = [&](const Term& start) {
        return graph_.add({.op = Op::Carried,
                           .dtype = start.node->dtype,
                           .shape = start.node->shape,
                           .attrs = {loop.identity, depth, slot++},
                           .weak = start.node->weak});
    };
    loop.alive = carry(cast(graph_, loop.start_alive, DType::Bool));
    const bool per_element = loop.alive->rank() > 0;
    std::vector<std::int64_t> attrs{loop.identity, depth};
    if (loop.trips->origin <= Origin::Plan) attrs.push_back(loop.trips->value.integer);
    const NodeRef counter = graph_.add({.op = Op::Counter, .dtype = DType::I64, .attrs = attrs, .weak = true});
    const Setting nested(counters_, appended(counters_, counter)),
        numbered(iterations_, appended(iterations_, counter));
    const Setting elements(element_shape_, per_element ? loop.alive->shape : element_shape_);

    const NodeRef outside = mask_;
    NodeRef goes_on = nullptr;
    under(loop.alive, [&] {
        if (!per_element) first_masks_[mask_] = both(graph_, outside, loop.start_alive);
        restore(loop.assigned, loop.before);
        for (const auto& [name, start] : loop.starts) {
            loop.carried[name] = map_arrays(start, carry);
            if (!name.starts_with('$')) variables()[name] = mark_conditional(loop.carried[name]);
        }
        if (loop.range.is(Is::Range)) assign(statement.targets[0], range_item(loop.range, counters_.back()));
        run(statement.body);
        variables().erase(continued_flag);
        if (!is_literal(exit_flag(variables(), broke_flag), 0)) loop.assigned.insert(broke_flag);
        goes_on = negate(graph_, has_exited(variables()));
        if (loop.trips->rank() > 0)
            goes_on = both(graph_, goes_on,
                           compare("<", binary("+", counters_.back(), literal(graph_, std::int64_t{1})), loop.trips));
        if (!loop.range.is(Is::Range))
            under(goes_on, [&] { goes_on = both(graph_, goes_on, truth_of(evaluate(statement.value))); });
    });
    const NodeRef next_alive = cast(graph_, both(graph_, loop.alive, goes_on), DType::Bool);
    bool settled = next_alive->shape == loop.alive->shape;
    loop.start_alive = broadcast_to(graph_, loop.start_alive, next_alive->shape);

    Variables after;
    Nodes reads{next_alive};
    for (const auto& [name, value] : snapshot(loop.assigned)) {
        const bool control = name == result_variable || name == returned_flag;
        const bool outlives =
            loop.runs_once && loop.assigned.contains(name) && name != broke_flag && is_read_outside(loop, name);
        if (!loop.starts.contains(name) && !control && (!outlives || value.is(Is::Unusable))) continue;
        if (value.is(Is::Unusable)) fail(ErrorKind::Value, "'{}' {}", control ? "the result" : name, value.text);
        after[name] = map_arrays(value, [this](const Term& leaf) { return as_array(leaf); });
        append_arrays(after[name], reads);
    }
    reads = needed_by(reads, [&](NodeRef node) { return node->loops >> depth == 0; });
    graph_.spend(reads.size());
    loop.nexts = {next_alive};
    for (const auto& [name, next] : after) settled &= settle(loop, name, next, reads);
    return settled;
}

// Whether the body asked for the shape of a number that is made of `carried`, as `sum` and `dot` do.
bool Tracer::is_measured(const LoopTrace& loop, NodeRef carried) {
    const Nodes parts =
        needed_by({measured_numbers_.begin() + std::ptrdiff_t(loop.measured_before), measured_numbers_.end()},
                  [](NodeRef node) { return node->rank() > 0 || node->loops == 0; });
    graph_.spend(parts.size());
    return std::ranges::count(parts, carried) > 0;
}

// Adds one variable's next values to the loop. False if its start had to change to hold them.
bool Tracer::settle(LoopTrace& loop, const std::string& name, const Term& next, const Nodes& reads) {
    const auto restart = [&] {
        loop.starts[name] = map_arrays(next, [this](const Term& leaf) {
            return broadcast_to(graph_, constant(graph_, {}, leaf.node->dtype, leaf.node->weak), leaf.node->shape);
        });
        return false;
    };
    if (!loop.starts.contains(name)) return restart();
    Nodes starts, carried, nexts;
    append_arrays(loop.starts.at(name), starts);
    append_arrays(loop.carried.at(name), carried);
    append_arrays(next, nexts);
    // A value that is overwritten before it is read may change freely.
    const bool overwritten = loop.runs_once && std::ranges::none_of(carried, [&](NodeRef node) {
                                 return std::ranges::binary_search(reads, node->id, {}, &Node::id);
                             });
    if (!same_form(loop.starts.at(name), next)) {
        if (overwritten && !nexts.empty()) return restart();
        if (loop.alive->rank() == 0) throw NeedsUnrolling{counters_.back()->loops};
        fail(ErrorKind::Value, "'{}' is {} before this loop and {} after one iteration", name,
             describe(loop.starts.at(name)), describe(next));
    }

    bool settled = true;
    for (std::size_t i = 0; i < starts.size(); ++i) {
        const Shape &from = starts[i]->shape, &to = nexts[i]->shape;
        const std::optional<Shape> joint = try_broadcast(to, loop.alive->shape);
        const bool spreads = loop.alive->rank() > 0 && joint && try_broadcast(from, *joint) == joint;
        if (from != to && !from.empty() && !to.empty() && !spreads) {
            if (overwritten) return restart();
            fail(ErrorKind::Value,
                 "'{}' has shape {} before this loop and {} after one iteration; it must keep its shape", name,
                 describe(from), describe(to));
        }
        loop.turns_array_to_number |= !from.empty() && to.empty();
        loop.widens_measured_number |= from.empty() && !to.empty() && is_measured(loop, carried[i]);
        // An element that has left the loop keeps its value.
        const NodeRef kept = where(loop.alive->rank() > 0 ? loop.alive : truth(graph_, true), nexts[i], carried[i]);
        loop.nexts.push_back(kept);
        if (same_type(kept, carried[i])) continue;
        settled = false;
        starts[i] = broadcast_to(graph_, coerce(graph_, starts[i], kept->dtype, kept->weak), kept->shape);
    }
    std::size_t position = 0;
    loop.starts[name] = map_arrays(loop.starts.at(name), [&](const Term&) { return starts[position++]; });
    return settled;
}

}  // namespace kiln::expr
