// Users' loops inside a kernel. A carried value becomes a variable for each index at which it is read.

#include <algorithm>
#include <bit>
#include <utility>

#include "jit/kernel/lowering.hpp"
#include "jit/kernel/spelling.hpp"

namespace kiln::jit {

// The open loop with which `node` changes most often. Loops that the host drives are not open.
Lowering::Instance* Lowering::innermost(NodeRef node) const {
    return node->loops == 0 ? nullptr : open_.at(std::bit_width(node->loops) - 1);
}

Value Lowering::context(NodeRef node, const Index& index) const {
    Value outside = ir.context_of(index);
    if (const Instance* instance = innermost(node)) outside.scope = ir.deeper(outside.scope, instance->scope);
    return outside;
}

Id Lowering::carried(Instance& instance, std::int64_t slot, const Index& index) {
    if (const auto found = instance.variables.find({slot, index}); found != instance.variables.end())
        return found->second;
    const NodeRef start = expr::LoopParts(instance.node).starts[slot];
    const Id first = value(start, index);
    const Value place = ir.context_of(index);
    instance.unfinished.emplace_back(slot, index);
    return instance.variables[{slot, index}] =
               ir.variable(instance.scope, type_of(start->dtype), first, place.spread, place.left);
}

// A state whose elements mix is held whole, at fixed indices along its short axes, and picked from there.
Id Lowering::loop_state(NodeRef node, const Index& index) {
    const bool is_result = node->op == expr::Op::Result;
    const bool mixes = storage_.survey[is_result ? node->inputs[0] : innermost(node)->node].mixes_state;
    for (std::size_t axis = 0; mixes && axis < index.size(); ++axis) {
        if (node->shape[axis] > short_axis || index[axis].terms.empty()) continue;
        Index fixed = index;
        Id chosen = no_value;
        for (std::int64_t at = 0; at < node->shape[axis]; ++at) {
            fixed[axis] = {at};
            const Id item = value(node, fixed);
            chosen = at == 0 ? item
                             : choice(type_of(node->dtype), {ir.value_of(index[axis]), item, chosen},
                                      fmt::format("$0 == {}", at));
        }
        return chosen;
    }
    return is_result ? loop_result(node, index) : carried(*innermost(node), node->attrs[2], index);
}

Id Lowering::loop_result(NodeRef node, const Index& index) {
    const NodeRef owner = node->inputs[0];
    const expr::LoopParts loop(owner);
    const Value outside = context(owner, index);
    const int wave = outside.wave + storage_.survey[owner].loop_depth;
    auto found = instances_.find({owner, outside.scope, wave});
    if (found == instances_.end()) {
        const int scope = ir.add_loop(outside.scope, ir.size(0), value(loop.count, {}), 1, 0, assumed_trips);
        make_stoppable(scope);
        ir.values[ir.scopes[scope].counter].type = "i64";
        found = instances_.emplace(std::tuple(owner, outside.scope, wave), Instance{owner, scope, wave}).first;
        profile.has_user_loop = true;
        profile.words.insert("loop");
    }
    Instance& instance = found->second;
    Instance* const before = std::exchange(open_.at(loop.depth), &instance);

    const Id result = carried(instance, node->attrs[0], index);
    if (!loop.runs_out()) {
        const Id alive = carried(instance, 0, broadcast_index(loop.starts[0]->shape, index));
        if (std::ranges::count(ir.scopes[instance.scope].alive, alive) == 0)
            ir.scopes[instance.scope].alive.push_back(alive);
    }
    while (!instance.unfinished.empty()) {
        const auto key = std::move(instance.unfinished.back());
        instance.unfinished.pop_back();
        const Id next = value(loop.nexts[key.first], key.second);
        ir.set_next(instance.variables.at(key), next);
    }
    open_.at(loop.depth) = before;
    // Copies of a body may round differently, and a loop that waits for a fixed point might then never end.
    ir.scopes[instance.scope].unrolling = profile.draws || !loop.runs_out() ? 1 : 4;
    return ir.final_value(result, wave);
}

}  // namespace kiln::jit
