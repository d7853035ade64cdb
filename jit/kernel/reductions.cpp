// Reductions and scans. The prelude's reducers hold the arithmetic; this file builds the loops round them.

#include <algorithm>

#include "jit/kernel/lowering.hpp"
#include "jit/kernel/spelling.hpp"

namespace kiln::jit {
namespace {

using expr::Reduction;
using Kind = Value::Kind;

// A float sum takes this many steps in its own type before it is added to a wider total.
constexpr std::int64_t run_length = 32;

}  // namespace

std::string Lowering::reducer(NodeRef node) const {
    static constexpr std::array names{"Sum", "Product", "Min", "Max", "ArgMin", "ArgMax"};
    const DType dtype = node->inputs[0]->dtype;
    // A resident row is summed by a tree, which is accurate as it is.
    const bool by_tree = node->op == expr::Op::Reduce && storage_.survey[node].piece == 0 &&
                         (!is_long_reduction(node) || (schedule_.resident && storage_.survey[node].mode == Mode::Row &&
                                                       group_.lengths.contains(reduced_length(node))));
    const bool widens = expr::reduction_of(node) == Reduction::Sum && is_inexact(dtype) && !by_tree;
    return fmt::format("{}<{}>", widens ? "WideSum" : names.at(node->attrs[0]), type_of(dtype));
}

Id Lowering::identity(NodeRef node) {
    const DType dtype = node->inputs[0]->dtype;
    return ir.literal(type_of(dtype), spell_literal(identity_of(expr::reduction_of(node), dtype), dtype));
}

Id Lowering::identity_state(NodeRef node) {
    return ir.expression(reducer(node) + "::State", reducer(node) + "::lift($0, nowhere)", {identity(node)}, 0);
}

Index Lowering::source_index(NodeRef node, const Index& index, const Affine& position) {
    const Index along = ir.unflatten(position, expr::reduced_extents(node));
    Index source = index;
    for (std::size_t i = 0; i < along.size(); ++i)
        source.insert(source.begin() + expr::reduced_axes(node)[i], along[i]);
    return source;
}

Id Lowering::reduce(NodeRef node, const Index& index) {
    profile.words.insert(name_of(expr::reduction_of(node)));
    const Id state = !is_long_reduction(node)          ? reduce_short(node, index)
                     : storage_.survey[node].piece > 0 ? merge_pieces(node, index)
                                                       : reduce_to_state(node, index, std::nullopt);
    return ir.expression(type_of(node->dtype), reducer(node) + "::result($0)", {state}, 0);
}

Id Lowering::reduce_short(NodeRef node, const Index& index) {
    const std::string name = reducer(node), type = name + "::State";
    Id state = no_value;
    for (std::int64_t at = 0; at < reduced_length(node); ++at) {
        const Id item = ir.expression(type, fmt::format("{}::lift($0, {})", name, at),
                                      {value(node->inputs[0], source_index(node, index, {at}))}, 0);
        state = at == 0 ? item : ir.expression(type, name + "::merge($0, $1)", {state, item});
    }
    return state;
}

Affine Lowering::resident_lanes(std::int64_t length) {
    const auto [found, fresh] = resident_.try_emplace(length);
    if (fresh) found->second = ir.lanes_from(first_lane({}), ir.size(length, true), length);
    return found->second;
}

// Reductions of one length at one depth share a walk, and so whatever they both read.
const Lowering::Walk& Lowering::walk(const Value& context, std::int64_t length, int depth,
                                     const std::optional<Affine>& piece, std::int64_t piece_length) {
    // A team that takes only whole packs cannot end a walk inside one.
    const bool by_team = group_.mode == Mode::Row && context.scope == 0 && context.spread == Spread::Team &&
                         (!ir.layout.whole_packs || length % ir.layout.pack == 0);
    const int wave = context.wave + depth;
    const auto [found, fresh] = walks_.try_emplace({context.scope, length, wave, by_team, piece ? piece_length : 0});
    Walk& walk = found->second;
    if (!fresh) return walk;
    walk.shared_by_team = by_team;
    walk.wave = wave;
    if (by_team && schedule_.resident && group_.lengths.contains(length)) {
        walk.position = resident_lanes(length);
    } else {
        const std::int64_t step = by_team ? ir.layout.tile() : 1, span = piece ? piece_length : length;
        // A team that goes round together lets the compiler keep what its threads share in one register for all.
        const bool is_one_run =
            by_team && piece && span <= run_length * step && storage_.survey[group_.roots[0].node].has_short_pieces;
        Affine first = by_team && !is_one_run ? first_lane({}) : Affine{};
        Id end = ir.size(length, true);
        if (piece) {
            const Id size = ir.size(piece_length, true),
                     begin = ir.index_value("$0 * $1", {ir.value_of(*piece), size}, length, 32);
            end = ir.expression("idx", "$0 + smaller($1, $2 - $0)", {begin, size, end});
            first.add(Affine::of(begin));
        }
        const auto steps = double(expr::ceil_div(span, step)), run = std::min(steps, double(run_length));
        if (is_one_run) {
            walk.inner = ir.add_loop(context.scope, ir.value_of(first), end, step, length, run);
            ir.values[ir.scopes[walk.inner].counter].multiple = std::min(ir.layout.pack, 32);
        } else {
            walk.outer = ir.add_loop(context.scope, ir.value_of(first), end, run_length * step, length, steps / run);
            make_stoppable(walk.outer);
            const Id run_start = ir.scopes[walk.outer].counter;
            ir.values[run_start].multiple = by_team ? std::min(ir.layout.pack, 32) : 1;
            const Id run_end =
                ir.expression("idx", fmt::format("smaller($0 + {}, $1)", run_length * step), {run_start, end});
            walk.inner = ir.add_loop(walk.outer, run_start, run_end, step, length, run);
        }
        ir.scopes[walk.inner].unrolling = by_team ? 1 : 8;
        walk.position = Affine::of(ir.scopes[walk.inner].counter);
        if (is_one_run) walk.position.add(first_lane({}));
        if (by_team) walk.position = ir.lanes_from(walk.position, end, length);
    }
    if (by_team) walk.left = ir.context_of({walk.position}).left;
    return walk;
}

// Merges the `state` of each run into a total, and then the totals of a team's lanes.
Id Lowering::finish_walk(NodeRef node, const Walk& walk, const Value& context, Id state) {
    const std::string name = reducer(node), type = name + "::State";
    if (walk.outer != 0) {
        Spread spread = walk.shared_by_team ? Spread::Lane : context.spread;
        // A GPU's thread has too few registers for a second total in each lane.
        if (walk.shared_by_team && storage_.target.gpu)
            state = ir.add({.kind = Kind::Collective,
                            .type = type,
                            .code = "fold_lanes<" + name + ", lanes>($0)",
                            .operands = {state},
                            .spread = spread = Spread::Thread});
        const Id total = ir.variable(walk.outer, type, identity_state(node), spread, context.left);
        ir.set_next(total, ir.expression(type, name + "::merge($0, $1)", {total, state}, 4));
        state = ir.final_value(total, walk.wave);
    }
    if (!walk.shared_by_team) return state;
    return ir.add({.kind = Kind::Collective,
                   .type = type,
                   .code = "fold<" + name + ">($0)",
                   .operands = {state},
                   .cost = 20,
                   .wave = walk.wave});
}

// As `value`, but with the shorter exponential where a term is one, or is one times a weight.
Id Lowering::term_of_sum(NodeRef node, const Index& index) {
    const auto is_private = [this](NodeRef part, expr::Op op) {
        return part->op == op && part->dtype == DType::F32 && !part->on_host() &&
               storage_.survey[part].consumers == 1 && !storage_.homes.contains(part);
    };
    if (is_private(node, expr::Op::Exp)) {
        profile.words.insert(name_of(node->op));
        return ir.expression("f32", "summed_exp($0)", {operand(node, 0, index)}, expr::row_of(node->op).cost);
    }
    if (!is_private(node, expr::Op::Multiply)) return value(node, index);
    const auto factor = [&](NodeRef part) {
        return is_private(part, expr::Op::Exp) ? term_of_sum(part, broadcast_index(part->shape, index))
                                               : value(part, broadcast_index(part->shape, index));
    };
    profile.words.insert(name_of(node->op));
    return ir.expression("f32", spell_op(node), {factor(node->inputs[0]), factor(node->inputs[1])});
}

Id Lowering::reduce_to_state(NodeRef node, const Index& index, const std::optional<Affine>& piece) {
    const std::string name = reducer(node), type = type_of(node->inputs[0]->dtype);
    const Value outside = context(node, index);
    const Walk& along =
        walk(outside, reduced_length(node), storage_.survey[node].loop_depth, piece, storage_.survey[node].piece);
    const NodeRef source = node->inputs[0];
    const Index at = source_index(node, index, along.position);
    const bool sums_exponentials =
        storage_.target.gpu && !along.shared_by_team && expr::reduction_of(node) == Reduction::Sum;
    Id item = sums_exponentials ? term_of_sum(source, at) : value(source, at);
    if (along.shared_by_team) item = choice(type, {ir.is_real(along.left), item, identity(node)});

    const bool finds_position = expr::finds_position(expr::reduction_of(node));
    Id position = finds_position ? ir.value_of(along.position) : ir.size(0);
    if (along.inner != 0) {
        const Spread spread = along.shared_by_team ? Spread::Lane : outside.spread;
        const Id best = ir.variable(along.inner, type, identity(node), spread, outside.left);
        if (finds_position) {
            const Id where = ir.variable(along.inner, "idx", ir.scopes[along.inner].begin, spread, outside.left);
            const Id wins = ir.expression("bool", name + "::beats($0, $1)", {item, best}, 2);
            ir.set_next(best, choice(type, {wins, item, best}));
            ir.set_next(where, choice("idx", {wins, position, where}));
            position = ir.final_value(where, along.wave);
        } else {
            ir.set_next(best, ir.expression(type, name + "::combine($0, $1)", {best, item}));
        }
        item = ir.final_value(best, along.wave);
    }
    return finish_walk(node, along, outside,
                       ir.expression(name + "::State", name + "::lift($0, $1)", {item, position}));
}

void Lowering::store_piece(const Root& root, const Index& index) {
    profile.words.insert(name_of(expr::reduction_of(root.node)));
    const Id state = reduce_to_state(root.node, Index(index.begin() + 1, index.end()), index[0]);
    store(root.to.buffer, reducer(root.node) + "::State", state_bytes(root.node), flatten(index, root.to.strides),
          state);
}

Id Lowering::merge_pieces(NodeRef node, const Index& index) {
    const std::string name = reducer(node), type = name + "::State";
    const Traits& traits = storage_.survey[node];
    const Value outside = context(node, index);
    const Walk& along = walk(outside, traits.length, traits.loop_depth, std::nullopt, 0);
    const Affine address = flatten(index, expr::dense_strides(node->shape)).add(along.position, node->size());
    Id state = load(storage_.pieces.at(node), type, state_bytes(node), traits.length * node->size(), address);
    if (along.shared_by_team) state = choice(type, {ir.is_real(along.left), state, identity_state(node)});
    if (along.inner != 0) {
        const Id run = ir.variable(along.inner, type, identity_state(node),
                                   along.shared_by_team ? Spread::Lane : outside.spread, outside.left);
        ir.set_next(run, ir.expression(type, name + "::merge($0, $1)", {run, state}, 4));
        state = ir.final_value(run, along.wave);
    }
    return finish_walk(node, along, outside, state);
}

Id Lowering::scan(NodeRef node, const Index& index) {
    profile.words.insert(expr::reduction_of(node) == Reduction::Sum ? "cumsum" : "cumprod");
    const std::string name = reducer(node), type = type_of(node->dtype);
    const Value place = ir.context_of(index);
    if (group_.mode == Mode::SerialScan) {
        const Id item = value(node->inputs[0], index);
        const Id before = ir.variable(place.scope, name + "::State", identity_state(node), place.spread, place.left);
        const Id after =
            ir.expression(name + "::State", fmt::format("{0}::merge($0, {0}::lift($1, 0))", name), {before, item}, 4);
        ir.set_next(before, after);
        return ir.expression(type, name + "::result($0)", {after});
    }

    ++profile.scans;
    const Id items = items_of_scan(node, index);
    const Id link = schedule_.lead > 0 ? total_ahead(node, index)
                    : tiles_ > 1       ? chain_of(node)
                                       : ir.literal("Alone", "Alone{}");
    return ir.add({.kind = Kind::Collective,
                   .type = type,
                   .code = "scan_tile<" + name + ">($r, $0, $1, $2)",
                   .operands = {items, identity(node), link},
                   .spread = Spread::Lane,
                   .cost = 16,
                   .left = place.left});
}

Id Lowering::items_of_scan(NodeRef node, const Index& index) {
    const Id item = value(node->inputs[0], index);
    return choice(type_of(node->dtype), {ir.is_real(ir.context_of(index).left), item, identity(node)});
}

Id Lowering::chain_of(NodeRef node) {
    const auto [found, fresh] = workspaces_.try_emplace(node);
    if (fresh)
        found->second =
            storage_.add_buffer({.start = storage_.target.gpu ? Buffer::Start::Stamped : Buffer::Start::Zeroed,
                                 .purpose = "the totals of a scan's tiles"});
    // Each four bytes of a state are published in an eight-byte word, and the levels of totals take up to twice the
    // tiles.
    const std::int64_t words = std::max(state_bytes(node) / 4, 2);
    storage_.plan.buffers[found->second].bytes = 2 * profile.units * words * 8;
    profile.chained = true;
    return ir.expression("Chain", fmt::format("Chain{{$0 + i64($1) * $3 * {}, $2, $3, $4}}", 2 * words),
                         {pointer(found->second, "u64", true), ir.value_of(row_), ir.value_of(tile_),
                          ir.size(tiles_, true), ir.parameter("u32", {Argument::Kind::Stamp})},
                         0);
}

Id Lowering::total_ahead(NodeRef node, Index index) {
    const std::int64_t length = group_.domain[group_.axis];
    index[group_.axis] = ir.lanes_from(first_lane(tile_), ir.size(length, true), length);
    is_ahead_ = true;
    const Id items = items_of_scan(node, index);
    is_ahead_ = false;
    return ir.add({.kind = Kind::Collective,
                   .type = "auto",
                   .code = "total_ahead<" + reducer(node) + ">($0, $1, $2, $3)",
                   .operands = {items, identity(node), chain_of(node), ir.size(schedule_.lead, true)},
                   .cost = 8});
}

}  // namespace kiln::jit
