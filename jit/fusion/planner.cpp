// Which nodes are stored, and which are computed where they are read.

#include "jit/fusion/planner.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

#include "expr/prelude.hpp"
#include "jit/fusion/products.hpp"
#include "jit/fusion/scans.hpp"
#include "jit/fusion/scatters.hpp"

namespace kiln::jit {
namespace {

using expr::Op;
using prelude::mix;

// In the units of the op table's costs: a trip to memory and back, and a launch.
constexpr double store_cost = 80;
constexpr double launch_cost = 2e5;
// Work this cheap hides behind the loads that it needs anyway.
constexpr double free_cost = 20;
// These bound a kernel's text, and the recursion that writes it.
constexpr double most_copies = 64;
constexpr int longest_chain = 400;
// A compiler's time grows faster than the number of loops in a function.
constexpr std::size_t most_loops = 48;

bool is_loop(NodeRef node) { return node->op == Op::Result || is_long_reduction(node); }

std::int64_t size_from(const Shape& shape, std::size_t axis) {
    return expr::element_count(Shape(shape.begin() + std::ptrdiff_t(axis), shape.end()));
}

}  // namespace

Plan make_plan(expr::Graph& graph, const Nodes& outputs, const std::vector<InputLayout>& inputs, const Target& target) {
    Nodes shaped = specialise_products(graph, block_chains(graph, outputs, target), target);
    shaped = spread_atomics(graph, cut_long_scans(graph, shaped, target), target);
    return Planner(graph, shaped, inputs, target).finish();
}

Planner::Planner(const expr::Graph& graph, const Nodes& outputs, const std::vector<InputLayout>& inputs,
                 const Target& target)
    : inputs_(inputs),
      nodes_(expr::needed_by(outputs, &expr::Node::on_host)),
      survey_(graph, nodes_, inputs, target),
      storage_{graph, survey_, target, plan_},
      demands_(graph.size()) {
    for (const NodeRef output : outputs) {
        const auto is_own_array = [&](const Place& place, NodeRef base) {
            return base->op != Op::Input && base->op != Op::Table && base->size() == output->size() &&
                   place.strides == expr::dense_strides(output->shape);
        };
        plan_.outputs.push_back(operand(output, {0, -1}, is_own_array, "it is a result").buffer);
    }
    for (const NodeRef node : std::views::reverse(nodes_)) settle(node);
}

void Planner::settle(NodeRef node) {
    storage_.graph.poll();
    Demand& demand = demands_[node->id];
    if (demand.uses.empty() && demand.stored_by.empty()) return;
    if (survey_[node].always_stored || (node->op == Op::Loop && !survey_[node].in_kernel)) {
        const When when = deadline(node);
        switch (node->op) {
        case Op::Result: demands_[node->inputs[0]->id].stored_by.push_back(when.earlier(-1)); break;
        case Op::Routine: plan_routine(node, when); break;
        case Op::Kernel: plan_raw_kernel(node, when); break;
        case Op::Loop: plan_replay(node, when); break;
        case Op::Scatter: plan_scatter(node, when); break;
        case Op::Update:
        case Op::Concatenate: assemble(node, home(node, "it is written in parts"), when); break;
        default: home(node, "");
        }
        return;
    }
    if (node->op == Op::Carried) return;
    if (node->op == Op::Table && storage_.homes.contains(node)) return;
    if (const char* reason = reason_to_store(node)) store(node, reason);
    if (node->on_host()) return;
    if (is_long_reduction(node) || node->op == Op::Loop)
        for (const Use& use : demand.uses) group(use.task).loops.insert(node);
    if (survey_[node].piece > 0) return reduce_in_pieces(node);
    for (const Use& use : demand.uses) pass_on(node, use);
}

const char* Planner::reason_to_store(NodeRef node) {
    const Demand& demand = demands_[node->id];
    const Traits& traits = survey_[node];
    if (!demand.stored_by.empty()) return "it is needed in memory";
    if (traits.in_kernel || node->inputs.empty() || node->on_host() || node->size() == 0) return nullptr;
    // A view is only index arithmetic; what it views decides for itself.
    if (node->op == Op::View || node->op == Op::Reshape) {
        const bool far =
            std::ranges::any_of(demand.uses, [](const Use& use) { return use.distance > 2 * longest_chain; });
        if (traits.views % most_views == 0) return "its index would be too long";
        if (!far) return nullptr;
    }
    if (node->op == Op::Scan) {
        const Use& use = demand.uses.front();
        const bool follows = demand.uses.size() == 1 && is_whole(node, use) && claim(group(use.task), node);
        return follows ? nullptr : "a scan's result is read out of order";
    }

    const auto size = double(node->size());
    double total = 0, copies = 0;
    for (const Use& use : demand.uses) {
        if (!has_room(node, use)) return "the kernel would be too long";
        total += evaluations(node, use, demand.uses.size() == 1 || use.task == demand.uses.back().task);
        double unrolled = 1;
        for (const Axis& axis : use.pattern) unrolled *= axis.copies;
        copies += unrolled;
    }
    // On a CPU even a small table of pairs is better not stored, if all that repeats it is one kernel's short last
    // axis, which is written out.
    const Shape& domain = group(demand.uses.front().task).domain;
    const bool is_table_of_pairs = !storage_.target.gpu && node->size() > 32 * traits.footprint &&
                                   demand.uses.size() == 1 && !domain.empty() && domain.back() <= short_axis &&
                                   total <= 1.001 * double(domain.back()) * size;
    const bool outgrows_inputs =
        (is_table_of_pairs || node->size() > std::max<std::int64_t>(4 * traits.footprint, 1 << 20)) &&
        traits.footprint > 0;
    if (outgrows_inputs && total <= most_copies * size && copies <= 16 * most_copies) {
        if (is_long_reduction(node))
            for (const Use& use : demand.uses)
                if (is_whole(node, use)) claim(group(use.task), node);
        return nullptr;
    }
    if (copies > most_copies && traits.cost > free_cost) return "the kernel would be too long";
    if (copies > 16 * most_copies) return "the kernel would be too long";
    // A GPU does much in the time of a launch, if no one thread has much of it to do.
    const double launch = storage_.target.gpu && traits.cost * copies < 1000 ? 50 * launch_cost : launch_cost;
    if ((traits.cost - free_cost) * (total - size) > store_cost * size + launch && total > 1.001 * size)
        return "recomputing it would cost more";

    if (is_long_reduction(node)) {
        const auto has_few_threads = [&](const Use& use) {
            return 2 * expr::element_count(group(use.task).domain) < node->size();
        };
        if (storage_.target.gpu && node->size() <= small_domain &&
            std::ranges::count_if(demand.uses, has_few_threads) > 2)
            return "its own kernel has more threads";
        for (const Use& use : demand.uses) {
            const bool nested =
                std::ranges::any_of(use.pattern, [](const Axis& axis) { return axis.repeats > axis.copies; });
            if (!nested && claim(group(use.task), node)) continue;
            if (traits.cost * size > launch_cost || traits.length > 256) return "its reduction needs another schedule";
        }
    }
    return nullptr;
}

// How many elements of `node` a kernel computes for one use. What is the same along the last axes of the domain is
// computed once for them, if they are short enough to write out or if the kernel can give each row a team.
double Planner::evaluations(NodeRef node, const Use& use, bool claims_rows) {
    Group& reader = group(use.task);
    std::uint32_t axes = 0;
    double repeats = 1;
    for (const Axis& axis : use.pattern) {
        axes |= axis.domain_axes;
        repeats *= axis.repeats;
    }
    for (int block = tasks_[use.task].when.block; block != 0; block = blocks_[block].loop.block)
        if ((node->loops >> blocks_[block].depth & 1U) == 0) repeats *= assumed_trips;

    const auto first_unused = std::size_t(std::bit_width(axes));
    const std::int64_t row = size_from(reader.domain, first_unused);
    const Traits& traits = survey_[node];
    const bool may_take_rows = reader.mode == Mode::Free && reader.roots[0].kind == Root::Kind::Store;
    if (claims_rows && may_take_rows && row > short_axis && traits.mode == Mode::Row && repeats == 1 &&
        row <= 4 * traits.length && node->size() * row == expr::element_count(reader.domain)) {
        reader.mode = Mode::Row;
        reader.axis = first_unused;
        reader.lengths.insert(row);
    }
    const bool by_rows = reader.mode == Mode::Row && reader.axis < reader.domain.size() && first_unused <= reader.axis;
    const std::int64_t shared = by_rows ? size_from(reader.domain, reader.axis) : row <= short_axis ? row : 1;
    return repeats * double(expr::element_count(reader.domain)) / double(shared);
}

// Gives a kernel the schedule that a reduction or a scan needs, unless it has another.
bool Planner::claim(Group& group, NodeRef node) const {
    const Traits& traits = survey_[node];
    const std::size_t axis = node->op == Op::Scan ? std::size_t(node->attrs[1]) : group.domain.size();
    if (group.mode == Mode::Free && group.roots[0].kind == Root::Kind::Store)
        std::tie(group.mode, group.axis) = std::pair(traits.mode, axis);
    if (group.mode != traits.mode || (node->op == Op::Scan && group.axis != axis)) return false;
    group.lengths.insert(traits.length);
    return true;
}

bool Planner::has_room(NodeRef node, const Use& use) {
    return use.distance <= longest_chain && (!is_loop(node) || group(use.task).loops.size() < most_loops);
}

bool Planner::is_whole(NodeRef node, const Use& use) {
    const Group& reader = group(use.task);
    return reader.roots[0].kind == Root::Kind::Store && reader.domain == node->shape &&
           use.pattern == whole(node->shape);
}

void Planner::store(NodeRef node, const char* reason) {
    Demand& demand = demands_[node->id];
    const Place place = home(node, reason);
    const When when = deadline(node);
    if (node->size() == 0) return demand.uses.clear();

    // If the first kernel that reads it does so element by element, that kernel can write it too.
    const auto first =
        std::ranges::find_if(demand.uses, [&](const Use& use) { return tasks_[use.task].when.earlier() == when; });
    const bool has_schedule = node->op == Op::Scan || is_long_reduction(node);
    if (first != demand.uses.end() && is_whole(node, *first) && has_room(node, *first)) {
        const Use& use = *first;
        Demand others = demand;
        others.uses.erase(others.uses.begin() + (first - demand.uses.begin()));
        std::swap(demand, others);
        if (deadline(node).level < when.level && (!has_schedule || claim(group(use.task), node))) {
            group(use.task).roots.push_back({Root::Kind::Store, node, place});
            group(use.task).computes.insert(node);
            demand.uses = {use};
            return;
        }
    }
    demand.uses.clear();
    group(write(node, place, when, true)).computes.insert(node);
}

void Planner::reduce_in_pieces(NodeRef node) {
    const Traits& traits = survey_[node];
    Shape domain = node->shape;
    domain.insert(domain.begin(), traits.length);
    const int buffer = storage_.add_buffer(
        {.bytes = expr::element_count(domain) * state_bytes(node), .purpose = "the pieces of a long reduction"});
    storage_.pieces[node] = buffer;
    demands_[node->id].stored_by.clear();
    const When when = deadline(node);

    const std::vector<int>& peers = groups_at(when, domain);
    const auto shared = std::ranges::find_if(peers, [&](int other) {
        return group(other).roots[0].kind == Root::Kind::Pieces &&
               tasks_[other].wish == std::pair(traits.piece_mode, traits.piece);
    });
    int task = shared == peers.end() ? -1 : *shared;
    if (task < 0)
        task = add_task(
            {when,
             Group{.domain = domain, .mode = traits.piece_mode, .axis = domain.size(), .lengths = {traits.piece}},
             {traits.piece_mode, traits.piece}});
    group(task).roots.push_back({Root::Kind::Pieces, node, {buffer, 0, expr::dense_strides(domain)}});
    Pattern pattern = whole(domain);
    pattern.erase(pattern.begin());
    pass_on(node, {task, std::move(pattern)});
}

Planner::Pattern Planner::whole(const Shape& domain) {
    Pattern pattern(domain.size());
    for (std::size_t axis = 0; axis < domain.size(); ++axis)
        if (domain[axis] != 1) pattern[axis] = {.hash = mix(1, axis), .domain_axes = 1U << axis};
    return pattern;
}

void Planner::read(NodeRef node, const Use& use, Pattern pattern) {
    for (std::size_t axis = 0; axis < pattern.size(); ++axis)
        if (node->shape[axis] == 1) pattern[axis] = {};
    std::vector<Use>& uses = demands_[node->id].uses;
    std::uint64_t key = mix(node->id, use.task);
    for (const Axis& axis : pattern) key = mix(key, axis.hash);
    for (auto [known, end] = use_positions_.equal_range(key); known != end; ++known) {
        Use* other = known->second < uses.size() ? &uses[known->second] : nullptr;
        if (!other || other->task != use.task || other->pattern != pattern) continue;
        other->distance = std::max(other->distance, use.distance + 1);
        return;
    }
    use_positions_.emplace(key, uses.size());
    uses.push_back({use.task, std::move(pattern), use.distance + 1});
}

void Planner::pass_on(NodeRef node, const Use& use) {
    const auto join = [](Axis& into, const Axis& from, std::int64_t factor) {
        if (factor == 0) return;
        into = {into.hash + from.hash * factor, into.domain_axes | from.domain_axes, into.repeats * from.repeats,
                into.copies * from.copies};
    };
    // Each axis depends on all of the index. Only the last counts its loops, so that they are counted once.
    const auto scrambled = [&](NodeRef input) {
        Axis all{.hash = node->id};
        for (const Axis& axis : use.pattern) join(all, axis, std::int64_t(all.hash = mix(all.hash, 1)) | 1);
        if (node->op == Op::Gather && survey_[node].in_kernel) all.repeats *= assumed_trips;
        Pattern pattern(input->rank(), {.hash = all.hash, .domain_axes = all.domain_axes});
        const auto long_axis = std::ranges::find_if(input->shape, [](std::int64_t extent) { return extent > 1; });
        if (long_axis != input->shape.end()) pattern[long_axis - input->shape.begin()] = all;
        return pattern;
    };
    const auto broadcast = [&](NodeRef input) {
        if (input->rank() > use.pattern.size() || survey_[node].mixes_state) return scrambled(input);
        return Pattern(use.pattern.end() - std::ptrdiff_t(input->rank()), use.pattern.end());
    };

    if (node->inputs.empty()) return;
    const NodeRef source = node->inputs[0];
    Pattern pattern(source->rank());
    switch (node->op) {
    case Op::View: {
        const expr::IndexMap map(*node);
        for (std::size_t axis = 0; axis < pattern.size(); ++axis) {
            pattern[axis].hash = map.start(axis);
            for (std::size_t r = 0; r < node->rank(); ++r) join(pattern[axis], use.pattern[r], map.step(axis, r));
        }
        return read(source, use, std::move(pattern));
    }
    case Op::Reshape: return read(source, use, scrambled(source));
    case Op::Reduce: {
        const bool unrolled = !is_long_reduction(node);
        double length = double(reduced_length(node)) / double(survey_[node].piece > 0 ? survey_[node].length : 1);
        for (std::size_t axis = 0, kept = 0; axis < pattern.size(); ++axis) {
            if (std::ranges::count(expr::reduced_axes(node), axis) == 0) {
                pattern[axis] = use.pattern[kept++];
            } else if (source->shape[axis] > 1) {
                // Reductions of one length and depth share their loop, and what they read in it.
                const std::uint64_t loop = mix(reduced_length(node), unrolled ? 0 : survey_[node].loop_depth);
                pattern[axis] = {.hash = mix(loop, axis), .repeats = length, .copies = unrolled ? length : 1};
                length = 1;
                if (unrolled) continue;
                for (const Axis& outer : use.pattern) pattern[axis].domain_axes |= outer.domain_axes;
                if (survey_[node].piece > 0) pattern[axis].domain_axes |= 1U;
            }
        }
        return read(source, use, std::move(pattern));
    }
    case Op::Gather:
        read(source, use, scrambled(source));
        for (const NodeRef index : std::span(node->inputs).subspan(1)) read(index, use, broadcast(index));
        return;
    case Op::Concatenate:
        for (const NodeRef part : node->inputs) {
            pattern = use.pattern;
            pattern[node->attrs[0]].hash += node->id;
            read(part, use, pattern);
        }
        return;
    case Op::Result:
        // A Loop has no shape of its own, so its uses keep those of its results.
        demands_[source->id].uses.push_back(use);
        return;
    default:
        for (const NodeRef input : node->inputs) read(input, use, broadcast(input));
    }
}

}  // namespace kiln::jit
