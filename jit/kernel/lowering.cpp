// The value of a node at an index.

#include "jit/kernel/lowering.hpp"

#include <algorithm>

#include "expr/graph/build.hpp"
#include "jit/kernel/spelling.hpp"

namespace kiln::jit {

using expr::Op;
using Kind = Value::Kind;

namespace {

constexpr const char* index_from_data = "idx($0)";

// Whether the plan can tell that an integer is a multiple of `factor`, a small power of two.
bool is_multiple(NodeRef node, int factor) {
    const auto has_factor = [&](NodeRef input) { return !is_inexact(input->dtype) && is_multiple(input, factor); };
    if (node->origin <= expr::Origin::Plan) return node->value.integer % factor == 0;
    return node->on_host() && (node->op == Op::Cast || node->op == Op::Multiply) &&
           std::ranges::any_of(node->inputs, has_factor);
}

// Whether it is a count that scalars have moved, clamped or wrapped.
bool is_shifted_count(NodeRef node) {
    while (node->op != Op::Iota) {
        const bool keeps_order = is_view(node) || node->op == Op::Cast || node->op == Op::Add ||
                                 node->op == Op::Subtract || node->op == Op::Minimum || node->op == Op::Maximum ||
                                 node->op == Op::Remainder;
        if (!keeps_order || (node->inputs.size() > 1 && node->inputs[1]->size() > 1)) return false;
        node = node->inputs[0];
    }
    return true;
}

// Whether it is a float32 that a literal keeps from being subnormal.
bool is_kept_normal(NodeRef node) {
    const auto is_normal = [](NodeRef bound) { return bound->op == Op::Constant && bound->value.real >= 0x1p-126; };
    return node->dtype == DType::F32 && node->op == Op::Maximum && std::ranges::any_of(node->inputs, is_normal);
}

// Whether `offset` is the same all along a count from 0. If their sum is a valid index, it is one too.
bool is_offset_of(NodeRef offset, NodeRef count) {
    return count->op == Op::Iota && (offset->rank() == 0 || offset->shape.back() == 1);
}

// 1 / (1 + exp(x)), in float32.
bool is_logistic(NodeRef node) {
    if (node->op != Op::Divide || node->dtype != DType::F32 || !is_literal(base_of(node->inputs[0]), 1)) return false;
    const NodeRef sum = node->inputs[1];
    const auto has = [&](int one) {
        return is_literal(base_of(sum->inputs[one]), 1) && sum->inputs[1 - one]->op == Op::Exp;
    };
    return sum->op == Op::Add && (has(0) || has(1));
}

}  // namespace

Index broadcast_index(const Shape& shape, const Index& index) {
    Index own(index.end() - std::ptrdiff_t(shape.size()), index.end());
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        if (shape[axis] == 1) own[axis] = {};
    return own;
}

Id Lowering::value(NodeRef node, const Index& index) {
    if (node->on_host()) return scalar(node);
    Instance* const instance = innermost(node);
    Memo& memo = instance ? instance->memo : memo_;
    if (const auto found = memo.find({node, index}); found != memo.end()) return found->second;

    Id result = no_value;
    if (const auto home = storage_.homes.find(node); home != storage_.homes.end() && !group_.computes.contains(node)) {
        const Place& place = home->second;
        result = load(place.buffer, stored_type_of(node->dtype), size_of(node->dtype), node->size(),
                      flatten(index, place.strides, place.offset));
        if (stored_type_of(node->dtype) != type_of(node->dtype))
            result = ir.expression(type_of(node->dtype), spell_after_load(node->dtype), {result});
    } else {
        result = compute(node, index);
    }
    return memo[{node, index}] = result;
}

Id Lowering::operand(NodeRef node, std::size_t position, const Index& index) {
    return value(node->inputs[position], broadcast_index(node->inputs[position]->shape, index));
}

Id Lowering::scalar(NodeRef node) {
    const bool is_fixed = node->op == Op::Constant || group_.roots[0].kind == Root::Kind::Return;
    if (is_fixed) return ir.literal(type_of(node->dtype), spell_literal(node->value, node->dtype));
    const auto [found, fresh] = scalars_.try_emplace(node);
    if (fresh)
        found->second = ir.parameter(type_of(node->dtype), node->op == Op::Counter
                                                               ? Argument{Argument::Kind::Counter, node->attrs[1]}
                                                               : Argument{Argument::Kind::Scalar, 0, node});
    return found->second;
}

Id Lowering::as_i64(const Affine& affine) { return ir.expression("i64", "i64($0)", {ir.value_of(affine)}, 0); }

// The table's, unless a GPU has a shorter way to the same accuracy.
std::string Lowering::spelling_of(NodeRef node) const {
    const Target& target = storage_.target;
    if (node->op == Op::Rsqrt && target.gpu && is_kept_normal(node->inputs[0])) return "reciprocal_root_of_normal($0)";
    if (target.gpu && is_logistic(node) && !target.fast_maths) return "inverse_from_one_up($1)";
    if (node->op == Op::Divide && schedule_.is_brief && node->dtype == DType::F32 && !target.fast_maths)
        return "brief_quotient($0, $1)";
    return spell_op(node);
}

// A bare `?:` between structs, or between lanes on a CPU, would choose an address, and keep both out of registers.
Id Lowering::choice(const std::string& type, std::vector<Id> operands, const std::string& test) {
    const std::string code = !storage_.target.gpu    ? fmt::format("choose<{}>({}, $1, $2)", type, test)
                             : type.starts_with('c') ? fmt::format("{1} ? {0}($1) : {0}($2)", type, test)
                                                     : test + " ? $1 : $2";
    return ir.expression(type, code, std::move(operands));
}

Id Lowering::compute(NodeRef node, const Index& index) {
    const std::string type = type_of(node->dtype);
    if (expr::in_table(node->op) || node->op == Op::Select) {
        std::vector<Id> operands;
        for (std::size_t i = 0; i < node->inputs.size(); ++i) operands.push_back(operand(node, i, index));
        const bool may_clamp =
            (node->op == Op::Maximum || node->op == Op::Select) && kind_of(node->dtype) == expr::Integer;
        for (std::size_t i = 0; storage_.target.gpu && may_clamp && i < operands.size(); ++i)
            if (node->inputs[i]->dtype == node->dtype && is_literal(base_of(node->inputs[i]), 0))
                operands[i] = ir.literal(type, type + "(hidden_zero)");
        profile.words.insert(name_of(node->op));
        if (node->op == Op::Select) return choice(type, std::move(operands));
        return ir.expression(type, spelling_of(node), std::move(operands), expr::row_of(node->op).cost);
    }
    switch (node->op) {
    case Op::Cast: {
        const DType from = node->inputs[0]->dtype;
        const Id source = operand(node, 0, index);
        return from == node->dtype || computed_as(from) == node->dtype
                   ? source
                   : ir.expression(type, spell_cast(from, node->dtype), {source});
    }
    case Op::Guarded:
    case Op::Mark: return operand(node, 0, index);
    case Op::Checked: return check(node, index);
    case Op::Table: return look_up(node, index);
    case Op::Lane: return ir.literal(type, fmt::format("a{}", node->attrs.at(1)));
    case Op::Iota: return as_i64(index[0]);
    case Op::Random: return draw(node, index);
    case Op::View: {
        const expr::IndexMap map(*node);
        Index source(map.source_rank());
        for (std::size_t axis = 0; axis < source.size(); ++axis) {
            source[axis].constant = map.start(axis);
            for (std::size_t r = 0; r < index.size(); ++r) source[axis].add(index[r], map.step(axis, r));
        }
        return value(node->inputs[0], source);
    }
    case Op::Reshape:
        return value(node->inputs[0],
                     ir.unflatten(flatten(index, expr::dense_strides(node->shape)), node->inputs[0]->shape));
    case Op::Gather: return gather(node, index);
    case Op::Reduce: return reduce(node, index);
    case Op::Scan: return scan(node, index);
    case Op::Concatenate: return concatenate(node, index);
    case Op::Result:
    case Op::Carried: return loop_state(node, index);
    case Op::Counter: return innermost(node) ? ir.scopes[innermost(node)->scope].counter : scalar(node);
    default: expr::fail(expr::ErrorKind::Internal, "a kernel cannot compute a node '{}'", name_of(node->op));
    }
}

Id Lowering::pointer(int buffer, const std::string& type, bool writes) {
    const auto [found, fresh] = pointers_.try_emplace(buffer);
    if (fresh) found->second = ir.parameter((writes ? "" : "const ") + type + "*", {Argument::Kind::Buffer, buffer});
    return found->second;
}

// How many elements of a pack one instruction can move.
int Lowering::vector_width(int buffer, int bytes, const Affine& first) const {
    const int width = std::min(ir.layout.pack, std::max(16 / bytes, 1));
    return storage_.target.gpu && storage_.plan.buffers[buffer].aligned && ir.is_multiple(first, width) ? width : 1;
}

std::string Lowering::manner_of_access(int width) const {
    return std::to_string(width) + (schedule_.lead == 0 ? "" : is_ahead_ ? ", later" : ", never");
}

// Whole cache lines of a result that the cache could not keep.
bool Lowering::suits_streaming(int bytes, const Affine& first) const {
    constexpr int line = 64;
    return !storage_.target.gpu && expr::element_count(group_.domain) >= (32 << 20) / bytes && line % bytes == 0 &&
           ir.layout.lanes() * bytes % line == 0 && ir.is_multiple(first, line / bytes);
}

bool Lowering::has_short_rows() const {
    return group_.mode != Mode::Row && !schedule_.in_tiles && schedule_.unrolled_from < group_.domain.size();
}

// Told that an array is aligned, the compiler joins a lane's accesses to one short row. But it then no longer moves
// loads ahead of stores, which a stencil needs.
void Lowering::hint_alignment(int buffer) {
    if (storage_.plan.buffers[buffer].aligned) ir.values[pointers_.at(buffer)].multiple = 16;
}

bool Lowering::runs_down_tiles(const Affine& address) const {
    return address.terms.contains(row_of_tile_) && std::abs(address.terms.at(row_of_tile_)) == 1;
}

// The one of `indices` by which alone the lanes' addresses differ, if there is one.
Id Lowering::only_step_among(const std::set<Id>& indices, const Affine& address) const {
    Id step = no_value;
    for (const auto& [id, coefficient] : address.terms) {
        if (ir[id].spread != Spread::Lane) continue;
        if (step != no_value || coefficient != 1 || !indices.contains(id)) return no_value;
        step = id;
    }
    return step;
}

Id Lowering::load(int buffer, const std::string& type, int bytes, std::int64_t elements, const Affine& address) {
    const Id from = pointer(buffer, type, false);
    const auto packed = ir.as_packed(address);
    const int width = packed ? vector_width(buffer, bytes, packed->first) : 1;
    Id loaded = no_value;
    if (packed) {
        loaded = ir.add({.kind = Kind::PackedLoad,
                         .type = type,
                         .code = manner_of_access(width),
                         .operands = {from, ir.value_of(packed->first), packed->second},
                         .spread = Spread::Lane,
                         .cost = 4,
                         .left = packed->second});
    } else if (const Id at = only_step_among(short_picks_, address); at != no_value && bytes == 4) {
        const Id start = ir.value_of(Affine(address).add(Affine::of(at), -1));
        loaded = ir.expression(type, fmt::format("pick($0 + $1, {}, $2)", ir[at].limit), {from, start, at}, 4);
    } else if (!storage_.target.gpu && only_step_among(shifts_, address) != no_value) {
        const Id places = ir.value_of(address);
        loaded = ir.add({.kind = Kind::Collective,
                         .type = type,
                         .code = "take_lanes($r, $0, $1)",
                         .operands = {from, places},
                         .spread = Spread::Lane,
                         .cost = 4,
                         .left = ir[places].left});
    } else {
        const bool is_one_word = !storage_.target.gpu && type == "c64";
        loaded = ir.expression(type, is_one_word ? "load_as_word($0 + $2 + $1)" : "($0 + $1)[$2]",
                               {from, ir.value_of({0, address.terms}), ir.value_of({address.constant})}, 4);
    }
    if (packed && storage_.target.gpu && group_.mode == Mode::TileScan && tiles_ > 1 && schedule_.lead == 0)
        ir.add({.kind = Kind::Statement,
                .code = "fetch_ahead($0 + $1, $2)",
                .operands = {from, ir.value_of(packed->first), packed->second}});
    if (!packed && (ir[loaded].spread == Spread::Lane || ir[loaded].scope != 0 || has_short_rows()))
        hint_alignment(buffer);
    profile.accesses.push_back(
        {loaded, buffer, bytes, elements, packed && (width > 1 || bytes >= 16), runs_down_tiles(address)});
    return loaded;
}

void Lowering::store(int buffer, const std::string& type, int bytes, const Affine& address, Id stored) {
    const Id to = pointer(buffer, type, true);
    const auto packed = ir.as_packed(address);
    const int width = packed ? vector_width(buffer, bytes, packed->first) : 1;
    const Value place = ir.context_of({address});
    const auto unless_repeat = [this](const char* type, Id given) {
        return is_repeat_ == no_value ? given : ir.expression(type, "$0 ? 0 : $1", {is_repeat_, given}, 0);
    };
    Id effect = no_value;
    if (packed) {
        effect = ir.add({.kind = Kind::PackedStore,
                         .type = type,
                         .code = suits_streaming(bytes, packed->first) ? streamed : manner_of_access(width),
                         .operands = {to, ir.value_of(packed->first), unless_repeat("idx", packed->second), stored},
                         .spread = Spread::Lane,
                         .cost = 4});
    } else if (is_repeat_ != no_value && storage_.target.gpu) {
        effect = ir.add({.kind = Kind::Statement,
                         .code = "store_unless($0, $1 + $2, $3)",
                         .operands = {is_repeat_, to, ir.value_of(address), stored},
                         .cost = 4});
    } else {
        const bool by_leader = group_.mode == Mode::Row && rank_ != no_value && place.spread == Spread::Team;
        const Id writes = by_leader ? ir.expression("bool", "$0 == 0", {rank_}) : ir.is_real(place.left);
        effect = ir.add({.kind = Kind::Statement,
                         .code = "if ($0) $1[$2] = $3",
                         .operands = {unless_repeat("bool", writes), to, ir.value_of(address), stored},
                         .cost = 4});
        if (has_short_rows()) hint_alignment(buffer);
    }
    profile.accesses.push_back({effect, buffer, bytes, expr::element_count(group_.domain),
                                packed && (width > 1 || bytes >= 16), runs_down_tiles(address)});
}

Id Lowering::fault_pointer() {
    Plan& plan = storage_.plan;
    if (plan.fault < 0)
        plan.fault =
            storage_.add_buffer({.bytes = sizeof(Fault), .start = Buffer::Start::Zeroed, .purpose = "the error word"});
    return pointer(plan.fault, "i64", true);
}

void Lowering::make_stoppable(int loop) {
    if (!storage_.target.is_stoppable) return;
    const Id fault = fault_pointer();
    ir.scopes[loop].fault = fault;
}

Id Lowering::check(NodeRef node, const Index& index) {
    storage_.plan.has_checks = true;
    Id fault = operand(node, 1, index);
    if (ir[fault].spread == Spread::Lane) fault = ir.expression("bool", "$0 & $1", {fault, ir.is_real(ir[fault].left)});
    ir.add({.kind = Kind::Ordered,
            .code = fmt::format("report($1, {}, $2, $3)", node->attrs[0] + 1),
            .operands = {fault, fault_pointer(), operand(node, 2, index), operand(node, 3, index)}});
    return operand(node, 0, index);
}

Id Lowering::draw(NodeRef node, const Index& index) {
    profile.draws = true;
    profile.words.insert("random");
    const std::string type = type_of(node->dtype);
    const Id seed = value(node->inputs[0], {}), stream = operand(node, 1, index), offset = operand(node, 2, index);
    Shape strides = expr::dense_strides(node->shape);
    std::fill_n(strides.begin(), node->attrs[0], 0);
    const Affine position = flatten(index, strides);
    const double cost = is_inexact(node->dtype) ? 50 : 25;

    // Lanes that hold whole blocks of the generator use all of each.
    const int per_block = 16 / size_of(node->dtype);
    const auto packed = ir.as_packed(position);
    const bool holds_keys =
        storage_.target.gpu && innermost(node) && ir[seed].scope == 0 && ir[seed].spread <= Spread::Team;
    if (packed && ir.layout.pack % per_block == 0 && ir.is_multiple(packed->first, per_block) &&
        ir[stream].spread != Spread::Lane && is_multiple(node->inputs[2], per_block))
        return ir.add({.kind = Kind::Collective,
                       .type = type,
                       .code = "draw_lanes($r, $0, $1, $2 + u64($3))",
                       .operands = {holds_keys ? ir.expression("HeldKeys", "HeldKeys($0)", {seed}) : seed, stream,
                                    offset, ir.value_of(packed->first)},
                       .spread = Spread::Lane,
                       .cost = cost,
                       .left = packed->second});
    return ir.expression(type, "draw<" + type + ">($0, $1, $2 + u64($3))",
                         {seed, stream, offset, ir.value_of(position)}, per_block * cost);
}

// An index that runs along an axis, from its start or from an offset, keeps its packed loads.
Affine Lowering::picked_by(NodeRef given, const Index& index, std::int64_t length) {
    const Index at = broadcast_index(given->shape, index);
    if (given->op == Op::Iota) return at[0];
    if (given->op == Op::View && given->inputs[0]->op == Op::Iota) {
        std::int64_t start = 0;
        const Shape steps = expr::IndexMap(*given).apply({1}, start);
        return flatten(at, steps, start);
    }
    for (std::size_t side = 0; side < 2 && given->op == Op::Add && !storage_.homes.contains(given); ++side)
        if (is_offset_of(given->inputs[side], given->inputs[1 - side]))
            return picked_by(given->inputs[side], at, length).add(picked_by(given->inputs[1 - side], at, length));
    const Id picked = ir.index_value(index_from_data, {value(given, at)}, length);
    if (is_shifted_count(given) && given->size() > 4 * std::int64_t{ir.layout.lanes()}) shifts_.insert(picked);
    return Affine::of(picked);
}

// It becomes a value of its own, since the same one may be only a part of another index, or pick from a longer axis.
Affine Lowering::marked_if_short(const Affine& picked, std::int64_t length) {
    if (storage_.target.gpu || length > short_table || picked.constant != 0 || picked.terms.size() != 1) return picked;
    const auto [id, coefficient] = *picked.terms.begin();
    if (coefficient != 1 || ir[id].spread != Spread::Lane || ir[id].code != index_from_data) return picked;
    return Affine::of(*short_picks_.insert(ir.index_value(fmt::format("$0 /* < {} */", length), {id}, length)).first);
}

Id Lowering::gather(NodeRef node, const Index& index) {
    const NodeRef source = node->inputs[0];
    Index picked(source->rank());
    for (std::size_t axis = 0; axis < picked.size(); ++axis)
        if (const std::int64_t length = source->shape[axis]; length > 1)
            picked[axis] = marked_if_short(picked_by(node->inputs[axis + 1], index, length), length);
    profile.words.insert("take");
    return value(source, picked);
}

Id Lowering::look_up(NodeRef node, const Index& index) {
    const std::vector<expr::Scalar>& items = storage_.graph.tables[node->attrs[0]];
    const std::string type = type_of(node->dtype);
    const auto item = [&](std::int64_t at) { return ir.literal(type, spell_literal(items[at], node->dtype)); };
    const Affine position = flatten(index, expr::dense_strides(node->shape));
    if (position.terms.empty()) return item(position.constant);
    Id chosen = item(0);
    for (std::int64_t at = 1; at < std::ssize(items); ++at)
        chosen = choice(type, {ir.value_of(position), item(at), chosen}, fmt::format("$0 == {}", at));
    return chosen;
}

Id Lowering::concatenate(NodeRef node, const Index& index) {
    const auto axis = std::size_t(node->attrs[0]);
    Id chosen = no_value;
    std::int64_t start = 0;
    for (const NodeRef part : node->inputs) {
        const std::int64_t length = part->shape[axis];
        Index own = index;
        own[axis].constant -= start;
        if (index[axis].terms.empty()) {
            if (own[axis].constant < length) return value(part, own);
        } else {
            const Id along = ir.value_of(own[axis]);
            own[axis] =
                length == 1
                    ? Affine{}
                    : Affine::of(ir.index_value(fmt::format("clamp_index($0, {})", length - 1), {along}, length));
            const Id candidate = value(part, own);
            chosen = start == 0 ? candidate : choice(type_of(node->dtype), {along, candidate, chosen}, "$0 >= 0");
        }
        start += length;
    }
    return chosen;
}

void Lowering::scatter(const Root& root, const Index& index) {
    const NodeRef node = root.node;
    const auto collision = expr::Collision(node->attrs[0]);
    const Id place = value(node->inputs[1], index), given = value(node->inputs[2], index);
    const Id writes = ir.expression("bool", "$0 >= 0 && $1", {place, ir.is_real(ir.context_of(index).left)});
    std::string stored = spell_before_store(node->dtype), old = spell_after_load(node->dtype);
    old.replace(old.find("$0"), 2, "$1[$2]");
    stored.replace(stored.find("$0"), 2, collision == expr::Collision::Add ? "add(" + old + ", $3)" : "$3");
    const bool atomic = storage_.target.gpu && collision == expr::Collision::Add;
    ir.add({.kind = Kind::Ordered,
            .code = atomic ? "add_atomically($1 + $2, $3)" : "$1[$2] = " + stored,
            .operands = {writes, pointer(root.to.buffer, stored_type_of(node->dtype), true), place, given},
            .cost = 20});
    profile.serial = collision != expr::Collision::Impossible;
    profile.words.insert("scatter");
}

}  // namespace kiln::jit
