// Conditions that the host decides, and masks for those that it cannot.

#include <algorithm>
#include <bit>

#include "expr/trace/tracer.hpp"

namespace kiln::expr {
namespace {

using Is = Term::Kind;

bool is_array_like(const Term& term) { return term.is(Is::Array) || term.is(Is::List); }

// Whether one value decides for the whole array, and can be read before tracing goes on.
bool can_wait_for(NodeRef condition) { return condition->rank() == 0 && condition->loops == 0 && !condition->in_lane; }

// Whether a mask says no more than that the enclosing loops still run.
bool is_only_of_loops(NodeRef mask) {
    return mask->op == Op::Carried || (mask->op == Op::And && std::ranges::all_of(mask->inputs, is_only_of_loops));
}

}  // namespace

std::optional<bool> Tracer::decide(NodeRef condition) {
    if (!condition->on_host() && !options_.answers.contains(condition->id)) return std::nullopt;
    return known(condition).integer != 0;
}

void Tracer::under(NodeRef condition, const Action& action) {
    const bool per_element = condition->rank() > 0;
    const bool fits = try_broadcast(mask_->shape, condition->shape).has_value();
    const Setting mask(mask_, both(graph_, fits ? mask_ : mask_for({}), condition));
    const Setting region(region_, per_element ? ++identities_ : region_);
    const Setting open(graph_.open_region, graph_.open_region ? graph_.open_region : region_);
    action();
}

// What cannot be traced, such as the largest of no values, is an error only on the side that is taken.
void Tracer::on_side(NodeRef condition, bool holds, const Action& action) {
    try {
        under(holds ? condition : negate(graph_, condition), action);
    } catch (const Error& error) {
        if (can_wait_for(condition) && (error.kind == ErrorKind::Value || error.kind == ErrorKind::Index))
            throw NeedsValue{condition};
        throw;
    }
}

// The mask, made to broadcast to `shape`: true wherever any element that it stands for is.
NodeRef Tracer::mask_for(const Shape& shape) {
    if (try_broadcast(mask_->shape, shape) == shape) return mask_;
    const bool compatible = try_broadcast(mask_->shape, shape).has_value();
    std::vector<std::int64_t> axes;
    Shape kept;
    for (std::size_t axis = 0; axis < mask_->rank(); ++axis) {
        const std::size_t from_end = mask_->rank() - axis;
        const bool shared = compatible && from_end <= shape.size();
        const bool stays = shared && shape[shape.size() - from_end] != 1;
        if (!stays) axes.push_back(static_cast<std::int64_t>(axis));
        if (shared) kept.push_back(stays ? mask_->shape[axis] : 1);
    }
    if (mask_->size() == 0) return truth(graph_, false);
    return reshape(graph_, reduce(graph_, Reduction::Max, mask_, std::move(axes), false), std::move(kept));
}

// The mask as it was when the loops that do not change `subject` began. Unlike the mask, it lets work leave them.
NodeRef Tracer::first_mask(NodeRef subject) const {
    NodeRef mask = mask_;
    while (std::bit_width(subject->loops) < std::bit_width(mask->loops) && first_masks_.contains(mask))
        mask = first_masks_.at(mask);
    return mask;
}

NodeRef Tracer::check(NodeRef value, NodeRef fault, ErrorKind kind, std::string message, Nodes numbers) {
    if (is_literal(fault, 0) || (fault->origin == Origin::Plan && !fault->value.integer)) return value;
    // A fault that is the same in every iteration shows in the first.
    const Setting mask(mask_, fault->rank() > 0 ? first_mask(fault) : mask_);
    // Inside a loop a scalar takes the mask's shape, since reducing the mask would keep the loop out of one kernel.
    const bool spreads = value->rank() == 0 && mask_->loops != 0;
    fault = both(graph_, fault, spreads ? mask_ : mask_for(value->shape));
    Check report{kind, std::move(message), place_ ? *place_ : Span{}};
    // A fault that the host can see is reported before anything runs, and costs the kernel nothing.
    if (fault->on_host() && std::ranges::all_of(numbers, &Node::on_host)) {
        known(checked(graph_, fault, fault, std::move(report), std::move(numbers)));
        return value;
    }
    return checked(graph_, value, fault, std::move(report), std::move(numbers));
}

NodeRef Tracer::holds_anywhere(NodeRef condition) {
    if (condition->on_host() && !known(condition).integer) return truth(graph_, false);
    if (condition->on_host() && is_only_of_loops(mask_)) return truth(graph_, true);
    const NodeRef reached = both(graph_, condition, mask_for(condition->shape));
    if (reached->in_lane)
        fail(ErrorKind::Value, "an assert cannot differ between the lanes of a vmap; use checked(x, holds, message)");
    return reached->rank() == 0 ? reached : call_built_in("any", {reached}).node;
}

NodeRef Tracer::where(NodeRef condition, NodeRef chosen, NodeRef otherwise) {
    if (condition->rank() > 0 && chosen->weak && otherwise->weak && common_dtype({chosen, otherwise}) == DType::F64)
        chosen = cast(graph_, chosen, float_dtype());
    return select(graph_, condition, chosen, otherwise);
}

// Gives an Unusable term if the two sides have no common form.
Term Tracer::merge(NodeRef condition, const Term& chosen, const Term& otherwise) {
    graph_.spend(chosen.weight());
    if (chosen.is(Is::Unusable)) return chosen;
    if (otherwise.is(Is::Unusable)) return otherwise;
    if (same_container(chosen, otherwise)) {
        Terms items;
        for (std::size_t i = 0; i < chosen.items().size(); ++i) {
            items.push_back(merge(condition, chosen.items()[i], otherwise.items()[i]));
            if (items.back().is(Is::Unusable)) return items.back();
        }
        return chosen.with_items(std::move(items));
    }
    // The sides may then differ in any way.
    const bool can_wait = can_wait_for(condition);
    if (is_array_like(chosen) && is_array_like(otherwise)) {
        const NodeRef a = as_array(chosen), b = as_array(otherwise);
        const DType dtype = common_dtype({a, b});
        const auto keeps_type = [&](NodeRef side) { return side->weak || side->dtype == dtype; };
        if (can_wait && (a->shape != b->shape || !keeps_type(a) || !keeps_type(b))) throw NeedsValue{condition};
        const std::optional<Shape> shape = try_broadcast(a->shape, b->shape);
        const bool alike = condition->rank() > 0 || a->shape == b->shape || a->rank() == 0 || b->rank() == 0;
        if (alike && shape && try_broadcast(*shape, condition->shape)) return where(condition, a, b);
        return {Is::Unusable, fmt::format("has shape {} on one side of a condition of shape {}, and {} on the other",
                                          describe(a->shape), describe(condition->shape), describe(b->shape))};
    }
    if (same_term(chosen, otherwise)) return chosen;
    if (can_wait) throw NeedsValue{condition};
    return {Is::Unusable,
            fmt::format("is {} on one side of a condition and {} on the other", describe(chosen), describe(otherwise))};
}

Term Tracer::choose(NodeRef condition, const std::function<Term()>& chosen, const std::function<Term()>& otherwise) {
    if (const auto decided = decide(condition)) return *decided ? chosen() : otherwise();
    Term first, second;
    on_side(condition, true, [&] { first = chosen(); });
    on_side(condition, false, [&] { second = otherwise(); });
    Term merged = merge(condition, first, second);
    if (merged.is(Is::Unusable)) fail(ErrorKind::Value, "this {}", merged.text);
    return merged;
}

void Tracer::branch(NodeRef condition, const std::function<Names()>& assigned, const Action& chosen,
                    const Action& otherwise) {
    if (const auto decided = decide(condition)) return *decided ? chosen() : otherwise();
    const Names names = assigned();
    const Variables before = snapshot(names);
    on_side(condition, true, chosen);
    const Variables first = snapshot(names);
    restore(names, before);
    on_side(condition, false, otherwise);
    const Variables second = snapshot(names);

    // A side that has returned needs no variables, and one that has left the iteration needs no new ones.
    const auto returned = [&](const Variables& side) { return is_literal(exit_flag(side, returned_flag), 1); };
    Variables merged = first;
    merged.insert(second.begin(), second.end());
    for (auto& [name, value] : merged) {
        const bool in_first = first.contains(name), in_second = second.contains(name);
        if (name.starts_with('$') && name != result_variable) {
            const NodeRef a = exit_flag(first, name), b = exit_flag(second, name);
            value = a == b ? a : select(graph_, condition, a, b);
        } else if (in_first && in_second) {
            const Term &a = first.at(name), &b = second.at(name);
            if (name != result_variable && returned(first) != returned(second))
                value = returned(first) ? b : a;
            else if (!same_term(a, b))
                value = mark_conditional(merge(condition, a, b));
        } else if (name != result_variable && !is_literal(has_exited(in_first ? second : first), 1)) {
            value = Term(Is::Unusable, "is assigned on only one side of a condition; give it a value before it");
        }
    }
    restore(names, merged);
}

Term Tracer::mark_conditional(const Term& term) {
    if (region_ == callers_region_) return term;
    graph_.spend(term.weight());
    if (term.is(Is::Array)) {
        const NodeRef node = term.node;
        if (node->rank() == 0 || node->region >= graph_.open_region) return term;
        return graph_.add(
            {.op = Op::Guarded, .dtype = node->dtype, .shape = node->shape, .inputs = {node}, .attrs = {region_}});
    }
    if (!term.is(Is::Tuple) && !term.is(Is::Record)) return term;
    Terms items;
    for (const Term& item : term.items()) items.push_back(mark_conditional(item));
    return term.with_items(std::move(items));
}

}  // namespace kiln::expr
