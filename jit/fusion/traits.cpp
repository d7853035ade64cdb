#include "jit/fusion/traits.hpp"

#include <algorithm>
#include <set>

namespace kiln::jit {
namespace {

using expr::Op;

constexpr double highest_cost = 1e12;

double own_cost(NodeRef node) {
    if (node->on_host()) return 0;
    if (expr::in_table(node->op)) return expr::row_of(node->op).cost;
    if (node->op == Op::Random) return expr::is_inexact(node->dtype) ? 50 : 25;
    return node->op == Op::View || node->op == Op::Reshape || node->op == Op::Guarded || node->op == Op::Mark ? 0 : 1;
}

// The step that `input` takes when `node` takes `step`.
Shape step_in_input(NodeRef node, NodeRef input, const Shape& step) {
    Shape result(input->rank());
    if (node->op == Op::View) {
        const expr::IndexMap map(*node);
        for (std::size_t axis = 0; axis < result.size(); ++axis)
            for (std::size_t r = 0; r < step.size(); ++r) result[axis] += map.step(axis, r) * step[r];
    } else if (node->op == Op::Reshape) {
        std::int64_t flat = expr::offset_of(step, expr::dense_strides(node->shape));
        for (std::size_t axis = result.size(); axis-- > 0; flat /= input->shape[axis])
            result[axis] = flat % input->shape[axis];
    } else if (node->op == Op::Reduce) {
        for (std::size_t axis = 0, kept = 0; axis < result.size(); ++axis)
            if (std::ranges::count(expr::reduced_axes(node), axis) == 0) result[axis] = step[kept++];
    } else {
        for (std::size_t axis = 0; axis < result.size(); ++axis)
            if (input->shape[axis] != 1) result[axis] = step[axis + step.size() - result.size()];
    }
    return result;
}

}  // namespace

Survey::Survey(const expr::Graph& graph, const Nodes& nodes, const std::vector<InputLayout>& inputs,
               const Target& target)
    : inputs_(inputs), target_(target), traits_(graph.size()) {
    for (const NodeRef node : nodes) describe(node);
}

void Survey::describe(NodeRef node) {
    Traits& own = traits_[node->id];
    own.cost = own_cost(node);
    if (is_view(node)) own.views = traits_[node->inputs[0]->id].views + 1;
    for (const NodeRef input : node->inputs) {
        Traits& from = traits_[input->id];
        ++from.consumers;
        if (node->op == Op::Routine) traits_[base_of(input)->id].read_by_libraries += input->size();
        // What is broadcast is paid for once, by being stored or hoisted.
        const double share = std::min(1.0, double(input->size()) / double(std::max<std::int64_t>(node->size(), 1)));
        own.cost += std::max(from.cost * share, std::min(from.cost, load_cost));
        own.footprint = std::max(own.footprint, from.footprint);
        own.loop_depth =
            node->op == Op::Gather ? own.loop_depth + from.loop_depth : std::max(own.loop_depth, from.loop_depth);
        if (input->size() == node->size() && from.length > own.length)
            std::tie(own.mode, own.length) = std::pair(from.mode, from.length);
    }
    switch (node->op) {
    case Op::Reduce: describe_reduction(node); break;
    case Op::Scan: {
        const std::int64_t axis = node->attrs[1];
        own.length = node->shape[axis];
        own.mode = expr::dense_strides(node->shape)[axis] == 1 && own.length >= (target_.gpu ? 24 : 64)
                       ? Mode::TileScan
                       : Mode::SerialScan;
        break;
    }
    case Op::Loop: describe_loop(node); break;
    case Op::Carried: std::tie(own.cost, own.footprint) = std::pair(load_cost, node->size()); break;
    case Op::Table: own.always_stored = node->size() > short_table; break;
    case Op::Concatenate: own.always_stored = node->shape[node->attrs[0]] > short_axis; break;
    case Op::Result:
        own.always_stored = !traits_[node->inputs[0]->id].in_kernel;
        own.cost = traits_[node->inputs[0]->id].cost;
        break;
    case Op::Input:
    case Op::Update:
    case Op::Scatter:
    case Op::Kernel:
    case Op::Routine: own.always_stored = true; break;
    default: break;
    }
    if (own.always_stored) own = {.cost = load_cost, .footprint = node->size(), .always_stored = true};
    own.cost = std::min(own.cost, highest_cost);
}

void Survey::describe_reduction(NodeRef node) {
    Traits& own = traits_[node->id];
    const NodeRef source = node->inputs[0];
    const std::int64_t results = node->size(), length = reduced_length(node);
    const double element_cost = traits_[source->id].cost + 1;
    own.cost = element_cost * double(length);
    if (length <= short_axis) return;

    std::size_t last_reduced = 0, last_kept = 0;
    for (std::size_t axis = 0; axis < source->rank(); ++axis)
        if (source->shape[axis] > 1)
            (std::ranges::count(expr::reduced_axes(node), axis) ? last_reduced : last_kept) = axis;
    const double along = cost_of_walking(source, last_reduced), across = cost_of_walking(source, last_kept);
    const bool few = results < (target_.gpu ? 32 : 8), many = results >= (target_.gpu ? 4096 : 64);
    const bool cached = own.is_cached = 64 * own.footprint <= source->size();
    // Gathered rows are in the cache too, but lanes would each read another.
    const bool shares_loads = cached && many && (length < 256 || across < 4 * double(source->size())) &&
                              !(target_.gpu && source->size() <= launch_work);
    own.mode = few || (!shares_loads && (along < across || (along == across && !many))) ? Mode::Row : Mode::Column;
    own.length = length;
    ++own.loop_depth;

    // Pieces depend on shapes and on the device, never on the number of workers, and so neither do the bits.
    const bool row = own.mode == Mode::Row;
    // A GPU's teams hold no totals over short pieces, and many of those keep it evenly busy to the end.
    const bool is_heavy = own.has_short_pieces = target_.gpu && row && element_cost > 1000;
    const std::int64_t per_multiprocessor = is_heavy ? 32 : row ? 8 : cached ? 131072 : 8192;
    const std::int64_t wanted = target_.gpu ? target_.facts.multiprocessors * per_multiprocessor : row ? 256 : 16384;
    const std::int64_t grain = is_heavy ? 1024 : row ? (target_.gpu ? 2048 : 128) : 32;
    const double least_work = target_.gpu ? (row ? 1e5 : 500) : row ? 4e5 : 2e4;
    // Light reductions are cut alike, so that those over one array can share a pass.
    const double weight = element_cost < 200 ? 32 : element_cost;
    std::int64_t piece = expr::round_up(
        std::max(expr::ceil_div(length, expr::ceil_div(wanted, results)), std::int64_t(least_work / weight)), grain);
    if (is_heavy) piece = std::min(piece, 16 * grain);
    const bool ends_before_a_launch = target_.gpu && !row && length <= (element_cost < 200 ? 128 : 64);
    if (2 * results > wanted || piece >= length || ends_before_a_launch) return;
    own.piece = piece;
    own.piece_mode = own.mode;
    own.length = expr::ceil_div(length, piece);
    own.mode = target_.gpu && results < 4096 ? Mode::Row : Mode::Column;
    own.cost = 4 * load_cost * double(own.length);
    own.footprint = results;
}

// Roughly the bytes that the arrays behind `node` would cost if neighbouring lanes ran along `axis`.
double Survey::cost_of_walking(NodeRef node, std::size_t axis) const {
    Shape first(node->rank());
    first[axis] = 1;
    std::set<std::pair<NodeRef, Shape>> seen;
    std::vector<std::pair<NodeRef, Shape>> pending{{node, first}};
    double cost = 0;
    while (!pending.empty() && seen.size() < 1000) {
        const auto [at, step] = pending.back();
        pending.pop_back();
        if (!seen.emplace(at, step).second) continue;
        if (expr::is_elementwise(at->op) || at->op == Op::View || at->op == Op::Reshape || at->op == Op::Reduce) {
            for (const NodeRef input : at->inputs) pending.emplace_back(input, step_in_input(at, input, step));
        } else if (at->op != Op::Iota) {
            const Shape strides = at->op == Op::Input ? inputs_[at->attrs[0]].strides : expr::dense_strides(at->shape);
            cost += double(at->size()) * double(std::min<std::int64_t>(std::abs(expr::offset_of(step, strides)), 8));
        }
    }
    return cost;
}

void Survey::describe_loop(NodeRef node) {
    const expr::LoopParts loop(node);
    const Nodes body = loop.body();
    const LoopState state = state_of(loop, body, *this, target_);
    if (state == LoopState::InMemory) return;
    Traits& own = traits_[node->id];
    own.in_kernel = true;
    own.mixes_state = state == LoopState::Mixed;
    own.mode = Mode::Free;
    own.length = 0;
    own.cost = 0;
    ++own.loop_depth;
    for (const NodeRef step : body) {
        if (!loop.varies(step)) continue;
        traits_[step->id].in_kernel = true;
        own.cost += assumed_trips * (step->op == Op::Loop ? traits_[step->id].cost : own_cost(step));
    }
}

}  // namespace kiln::jit
