// Statements other than loops.

#include <algorithm>

#include "expr/syntax/names.hpp"
#include "expr/trace/tracer.hpp"

namespace kiln::expr {
namespace {

using Is = Term::Kind;
using Form = Expression::Kind;
using Does = Statement::Kind;

constexpr std::array exit_flags{returned_flag, broke_flag, continued_flag};

bool is_part(const Expression& target) { return target.kind == Form::Subscript || target.kind == Form::Attribute; }

}  // namespace

NodeRef Tracer::exit_flag(const Variables& variables, std::string_view name) {
    const auto found = variables.find(name);
    return found == variables.end() ? truth(graph_, false) : found->second.node;
}

NodeRef Tracer::has_exited(const Variables& variables) {
    NodeRef exited = nullptr;
    for (const char* name : exit_flags)
        if (const auto found = variables.find(name); found != variables.end())
            exited = exited ? either(graph_, exited, found->second.node) : found->second.node;
    return exited ? exited : truth(graph_, false);
}

Variables Tracer::snapshot(const Names& assigned) {
    graph_.spend(assigned.size());
    Variables copies;
    const auto copy = [&](std::string_view name) {
        if (const auto found = variables().find(name); found != variables().end()) copies.insert(*found);
    };
    std::ranges::for_each(assigned, copy);
    std::ranges::for_each(exit_flags, copy);
    copy(result_variable);
    return copies;
}

void Tracer::restore(const Names& assigned, const Variables& earlier) {
    for (const std::string& name : assigned) variables().erase(name);
    for (const char* name : exit_flags) variables().erase(name);
    variables().erase(result_variable);
    variables().insert(earlier.begin(), earlier.end());
}

void Tracer::unless_exited(const std::function<Names()>& assigned, const Action& action) {
    const NodeRef exited = has_exited(variables());
    if (is_literal(exited, 0)) return action();
    const auto still_running = [&] {
        for (const char* name : exit_flags) variables().erase(name);
        variables().erase(result_variable);
        action();
    };
    // If only one kind of exit is open, the other side knows that it was taken.
    const auto left = [&] {
        for (const char* name : exit_flags)
            if (exit_flag(variables(), name) == exited) return void(variables()[name] = truth(graph_, true));
    };
    branch(negate(graph_, exited), assigned, still_running, left);
}

void Tracer::run(std::span<const Statement> block) {
    const Descent descent(*this);
    for (std::size_t i = 0; i < block.size(); ++i) {
        placing_errors(block[i].span, [&] { run(block[i]); });
        const NodeRef exited = has_exited(variables());
        if (is_literal(exited, 1) || i + 1 == block.size()) return;
        if (is_literal(exited, 0)) continue;
        const auto rest = block.subspan(i + 1);
        return placing_errors(block[i].span,
                              [&] { unless_exited([&] { return assigned_names(rest); }, [&] { run(rest); }); });
    }
}

void Tracer::run(const Statement& statement) {
    const Setting place(place_, statement.span.source->built_in ? place_ : &statement.span);
    switch (statement.kind) {
    case Does::Evaluate: evaluate(statement.value); break;
    case Does::Step: {
        NodeRef label = constant(graph_, {.integer = -1}, DType::U64);
        for (const unsigned char byte : statement.text)
            label = apply(graph_, Op::Mix, {label, literal(graph_, std::int64_t{byte})});
        stream_ = apply(graph_, Op::Mix, {options_.stream, label});
        draws_ = 0;
        [[fallthrough]];
    }
    case Does::Assign: {
        const Term value = evaluate(statement.value);
        for (const Expression& target : statement.targets) assign(target, value);
        break;
    }
    case Does::Augment: augment(statement); break;
    case Does::If:
        branch(
            truth_of(evaluate(statement.value)), [&] { return assigned_names({&statement, 1}); },
            [&] { run(statement.body); }, [&] { run(statement.otherwise); });
        break;
    case Does::For:
    case Does::While: run_loop(statement); break;
    case Does::Break: variables()[broke_flag] = truth(graph_, true); break;
    case Does::Continue: variables()[continued_flag] = truth(graph_, true); break;
    case Does::Return: {
        Term result = evaluate(statement.value);
        variables()[result_variable] = std::move(result);
        variables()[returned_flag] = truth(graph_, true);
        break;
    }
    }
}

// Each key is evaluated once, since it may hold a random draw.
Tracer::Path Tracer::path_to(const Expression& target) {
    if (!is_part(target)) return {};
    Path path = path_to(target.children[0]);
    Term container = path.empty() ? evaluate(target.children[0]) : read(path.back());
    Term key = target.kind == Form::Attribute ? Term(Is::Text, target.text) : evaluate(target.children[1]);
    path.push_back({&target, std::move(container), std::move(key)});
    return path;
}

Term Tracer::read(const Part& part) {
    const Span& span = part.target->span;
    const Setting place(place_, span.source->built_in ? place_ : &span);
    return placing_errors(span, [&] {
        return part.target->kind == Form::Attribute ? attribute(part.container, part.key.text)
                                                    : subscript(part.container, part.key);
    });
}

void Tracer::write(const Path& path, Term value) {
    for (auto part = path.rbegin(); part != path.rend(); ++part)
        value = placing_errors(part->target->span, [&] { return with_subscript(part->container, part->key, value); });
    assign(path.front().target->children[0], value);
}

void Tracer::assign(const Expression& target, const Term& value) {
    placing_errors(target.span, [&] {
        if (target.kind == Form::Name) {
            graph_.spend(value.weight() - 1);
            variables()[target.text] = mark_conditional(value);
        } else if (is_part(target)) {
            write(path_to(target), value);
        } else {
            const auto wanted = static_cast<std::int64_t>(target.children.size());
            const bool long_array = value.is(Is::Array) && value.node->rank() > 0 && value.node->shape[0] != wanted;
            const Terms items = long_array ? Terms{} : unpack(value);
            if (std::ssize(items) != wanted)
                fail(ErrorKind::Value, "cannot unpack {} into {} names", describe(value), wanted);
            for (std::size_t i = 0; i < items.size(); ++i) assign(target.children[i], items[i]);
        }
    });
}

void Tracer::augment(const Statement& statement) {
    const Expression& target = statement.targets[0];
    const Path path = path_to(target);
    Term before = path.empty() ? evaluate(target) : read(path.back());
    const Term change = evaluate(statement.value);
    // A tuple that is built item by item grows in place, once its name has let go of it.
    if (target.kind == Form::Name && statement.text == "+" && before.is(Is::Tuple) && change.is(Is::Tuple)) {
        variables()[target.text] = {};
        graph_.spend(change.whole_weight());
        if (before.extend(change.items())) return assign(target, before);
    }
    Term after = binary(statement.text, before, change);
    // As in NumPy, an array keeps its precision.
    if (before.is(Is::Array) && before.node->rank() > 0 && kind_of(before.node->dtype) == kind_of(after.node->dtype))
        after = cast(graph_, after.node, before.node->dtype);
    path.empty() ? assign(target, after) : write(path, after);
}

}  // namespace kiln::expr
