// Names, functions and calls.

#include <algorithm>

#include "expr/limits.hpp"
#include "expr/syntax/names.hpp"
#include "expr/trace/tracer.hpp"
#include "expr/trace/vocabulary.hpp"

namespace kiln::expr {
namespace {

using Is = Term::Kind;

constexpr int max_depth = 6 * max_nesting;

std::string title(const Definition& definition) {
    return definition.name == "lambda" ? "the lambda" : definition.name + "()";
}

std::vector<std::string> parameter_names(const Definition& definition) {
    std::vector<std::string> names;
    for (const Parameter& parameter : definition.parameters)
        if (!parameter.variadic && !parameter.name.starts_with('$')) names.push_back(parameter.name);
    return names;
}

[[noreturn]] void refuse_missing(const Definition& definition, const std::string& name, const Arguments& arguments) {
    if (arguments.offered.empty()) fail(ErrorKind::Type, "{} needs a value for '{}'", title(definition), name);
    std::vector<std::string> known;
    for (const auto& [offered, value] : arguments.offered) known.push_back(offered);
    fail_at(definition.span, ErrorKind::Name, "{} takes the unknown name '{}' (known: {}){}", title(definition), name,
            join(known), suggest(name, known));
}

Variables bind_arguments(const Closure& closure, Arguments arguments) {
    const Definition& definition = *closure.definition;
    Variables bound;
    auto next = arguments.positional.begin();
    for (const Parameter& parameter : definition.parameters) {
        if (parameter.variadic) {
            bound[parameter.name] = Term(Is::Tuple, Terms(next, arguments.positional.end()));
            next = arguments.positional.end();
        } else if (!parameter.keyword_only && next != arguments.positional.end()) {
            bound[parameter.name] = std::move(*next++);
        }
    }
    if (next != arguments.positional.end())
        fail(ErrorKind::Type, "{} takes {} argument{} ({}), but was given {}", title(definition), bound.size(),
             bound.size() == 1 ? "" : "s", join(parameter_names(definition)), arguments.positional.size());

    for (auto& [name, value] : arguments.named) {
        if (std::ranges::count(parameter_names(definition), name) == 0)
            fail(ErrorKind::Type, "{} has no parameter '{}'{}", title(definition), name,
                 suggest_or_list(name, parameter_names(definition)));
        if (!bound.emplace(name, std::move(value)).second)
            fail(ErrorKind::Type, "{} was given '{}' twice", title(definition), name);
    }
    for (auto& [name, value] : arguments.offered)
        if (std::ranges::count(definition.parameters, name, &Parameter::name) > 0)
            bound.emplace(name, std::move(value));
    for (std::size_t i = 0; i < definition.parameters.size(); ++i) {
        const Parameter& parameter = definition.parameters[i];
        if (bound.emplace(parameter.name, closure.defaults.items()[i]).second &&
            parameter.fallback.kind == Expression::Kind::Missing)
            refuse_missing(definition, parameter.name, arguments);
    }
    return bound;
}

}  // namespace

Tracer::Descent::Descent(Tracer& tracer) : tracer_(tracer) {
    tracer.graph_.spend(1);
    if (tracer.depth_ >= max_depth) fail(ErrorKind::Limit, "the formula is past the limit of nesting 200 deep");
    ++tracer.depth_;
}

Tracer::Tracer(Graph& graph, TraceOptions options)
    : graph_(graph), options_(std::move(options)), mask_(truth(graph, true)), stream_(options_.stream) {}

Term Tracer::instantiate(const Program& program, std::string_view entry, Variables captures) {
    const Descent descent(*this);
    const Setting scope(scope_, &scopes_.emplace_back(Scope{std::move(captures)}));
    const Setting top_level(is_top_level_, true);
    run(program.statements);
    if (entry.empty()) return evaluate(program.result);
    const auto found = variables().find(entry);
    if (found == variables().end())
        fail(ErrorKind::Name, "{} defines no function '{}'{}", program.source->name, entry,
             suggest_or_list(entry, program.functions));
    return found->second;
}

Term Tracer::as_result(const Term& term) {
    if (term.is(Is::List)) return as_array(term);
    if (term.is(Is::Texts) && term.node->rank() > 1) fail(ErrorKind::Type, "a formula cannot give a table of text");
    if (term.is(Is::None) || term.is(Is::Text) || term.is(Is::Texts) || term.is(Is::Array)) return term;
    if (term.is(Is::DType)) return {Is::Text, spell(term)};
    if (!term.is(Is::Tuple) && !term.is(Is::Record) && !term.is(Is::Sparse))
        fail(ErrorKind::Type, "a formula cannot give {} as its result", describe(term));
    Terms items;
    for (const Term& item : term.items()) items.push_back(as_result(item));
    return term.with_items(std::move(items));
}

Term Tracer::look_up(const Expression& expression, const std::vector<std::string>& path) {
    const auto registered = [this](const std::string& name) -> std::optional<Term> {
        if (const auto found = registered_.find(name); found != registered_.end()) return found->second;
        std::optional<Term> term = options_.registered ? options_.registered(name) : std::nullopt;
        if (term) registered_.emplace(name, *term);
        return term;
    };
    const auto resolve = [&]() -> std::pair<Term, std::size_t> {
        for (const Scope* scope = scope_; scope; scope = scope->parent) {
            const auto found = scope->variables.find(path[0]);
            if (found == scope->variables.end()) continue;
            if (found->second.is(Is::Unusable)) fail(ErrorKind::Name, "'{}' {}", path[0], found->second.text);
            return {found->second, 1};
        }
        if (const auto qualified = qualified_name(path)) {
            if (!is_built_in(qualified->word))
                fail(ErrorKind::Name, "unknown name '{}'{}", join(path, "."),
                     suggest(qualified->word, built_in_names()));
            return {built_in(qualified->meaning), qualified->length};
        }
        if (expression.span.source->built_in) return {built_in(path[0]), 1};
        if (path.size() > 1) {
            const std::string dotted = path[0] + "." + path[1];
            for (const Scope* scope = scope_; scope; scope = scope->parent)
                if (scope->variables.contains(dotted)) return {scope->variables.at(dotted), 2};
            if (auto term = registered(dotted)) return {*std::move(term), 2};
        }
        if (auto term = registered(path[0])) return {*std::move(term), 1};
        if (!is_built_in(path[0])) fail(ErrorKind::Name, "'{}' is used before it has a value", path[0]);
        return {built_in(path[0]), 1};
    };
    auto [term, used] = resolve();
    for (; used < path.size(); ++used) term = attribute(term, path[used]);
    return term;
}

Term Tracer::built_in(const std::string& name) {
    if (const auto found = built_ins_.find(name); found != built_ins_.end()) return found->second;
    Term term;
    if (const Expression* definition = library_definition(name)) {
        const Setting scope(scope_, &scopes_.emplace_back());
        term = evaluate(*definition);
    } else if (const auto dtype = dtype_named(name)) {
        term = Term::of(*dtype, name == "bool");
    } else if (op_named(name) || is_primitive(name)) {
        term = Term(Is::Function, name);
    } else {
        fail(ErrorKind::Internal, "the standard library has no '{}'", name);
    }
    return built_ins_[name] = term;
}

Term Tracer::make_closure(const std::shared_ptr<const Definition>& definition) {
    Terms defaults;
    for (const Parameter& parameter : definition->parameters) defaults.push_back(evaluate(parameter.fallback));
    Term term(Is::Function, definition->name);
    graph_.spend(2 + defaults.size());
    scope_->is_captured = true;
    term.closure = std::make_shared<const Closure>(Closure{definition, scope_, {Is::Tuple, std::move(defaults)}});
    return term;
}

Term Tracer::evaluate_call(const Expression& expression) {
    const Term function = evaluate(expression.children[0]);
    Arguments arguments;
    for (const Expression& argument : std::span(expression.children).subspan(1)) {
        if (argument.kind != Expression::Kind::Labelled) {
            if (!arguments.named.empty())
                fail_at(argument.span, ErrorKind::Syntax, "an argument without a name cannot follow a named one");
            arguments.positional.push_back(evaluate(argument));
            continue;
        }
        const Term value = evaluate(argument.children[0]);
        if (argument.text == "*") {
            append(arguments.positional, unpack(value));
        } else if (argument.text != "**") {
            arguments.named.emplace_back(argument.text, value);
        } else if (value.is(Is::Record)) {
            graph_.spend(value.whole_weight());
            for (std::size_t i = 0; i < value.items().size(); ++i)
                arguments.offered.emplace_back(value.names()[i], value.items()[i]);
        } else {
            fail_at(argument.span, ErrorKind::Type, "'**' takes a record, not {}", describe(value));
        }
    }
    return call(function, std::move(arguments));
}

Term Tracer::call(const Term& function, Arguments arguments) {
    if (!function.is(Is::Function) && !function.is(Is::DType))
        fail(ErrorKind::Type, "{} is not a function", describe(function));
    if (function.text == transform_word) return call_transform(function.items(), std::move(arguments));
    Terms& positional = arguments.positional;
    positional.insert(positional.begin(), function.items().begin(), function.items().end());
    if (function.closure) return call_closure(*function.closure, std::move(arguments));

    const std::string name = function.is(Is::DType) ? spell(function) : function.text;
    const std::optional<Op> op = op_named(name);
    if (!op && function.is(Is::Function)) return call_primitive(*this, name, positional);
    if (!arguments.named.empty())
        fail(ErrorKind::Type, "{}() takes no argument named '{}'", name, arguments.named[0].first);
    const std::size_t arity = op ? row_of(*op).arity : 1;
    if (positional.size() != arity)
        fail(ErrorKind::Type, "{}() takes {} argument{}, but was given {}", name, arity, arity == 1 ? "" : "s",
             positional.size());
    if (op) return call_op(*op, positional);
    const NodeRef node = as_array(positional[0]);
    return coerce(graph_, node, function.dtype, !function.text.empty() && node->rank() == 0);
}

Term Tracer::call_op(Op op, const Terms& arguments) {
    Nodes operands;
    for (const Term& argument : arguments) operands.push_back(as_array(argument));
    const NodeRef a = operands.front(), b = operands.back();
    return unless_overflowing(op == Op::Power ? power(a, b) : apply(graph_, op, std::move(operands)), op, a, b);
}

Term Tracer::call_closure(const Closure& closure, Arguments arguments) {
    const Definition& definition = *closure.definition;
    // A function that is given another may well be called again by it.
    const auto is_function = [](const Term& term) { return term.is(Is::Function); };
    if (!definition.span.source->built_in && std::ranges::none_of(arguments.positional, is_function))
        for (const Frame* frame = frame_; frame; frame = frame->caller)
            if (frame->closure == &closure)
                fail(ErrorKind::Syntax, "{} calls itself; recursion is not supported, use a loop", title(definition));

    Variables bound = bind_arguments(closure, std::move(arguments));
    std::size_t bytes = 0;
    for (const auto& [name, value] : bound) bytes += 16 + name.size() + value.text.size();
    graph_.spend(bytes / 64);
    if (definition.native) {
        Terms given;
        for (const Parameter& parameter : definition.parameters) given.push_back(bound.at(parameter.name));
        return definition.native->call(*this, definition, given);
    }
    Frame frame{&closure, frame_};
    const Setting stack(frame_, &frame);
    const Setting scope(scope_, &scopes_.emplace_back(Scope{std::move(bound), closure.scope}));
    const Setting top_level(is_top_level_, false);
    const Setting region(callers_region_, region_);
    run(definition.body);

    const NodeRef returned = exit_flag(variables(), returned_flag);
    Term result = is_literal(returned, 1) ? std::move(variables().at(result_variable)) : Term();
    if (scope_->is_captured) {
        graph_.spend(2 + 2 * variables().size());
    } else {
        variables().clear();
        if (scope_ == &scopes_.back()) scopes_.pop_back();
    }
    if (!is_literal(returned, 0) && !is_literal(returned, 1))
        fail_at(definition.span, ErrorKind::Value, "{} returns a value only under a condition; end it with a return",
                title(definition));
    if (result.is(Is::Unusable))
        fail_at(definition.span, ErrorKind::Value, "the result of {} {}", title(definition), result.text);
    return result;
}

NodeRef Tracer::draw(DType dtype, std::optional<Shape> shape, const Term& stream, const Term& offset) {
    const auto as_word = [this](const Term& term, std::string_view name) {
        const NodeRef node = as_array(term);
        if (node->rank() != 0 || is_inexact(node->dtype))
            fail(ErrorKind::Type, "a draw's {} must be one integer, not {}", name, describe(term));
        return cast(graph_, node, DType::U64);
    };
    // A stream that the user names is the same in every call; any other is this draw's alone.
    const bool named = !stream.is(Is::None);
    NodeRef identity = apply(graph_, Op::Mix,
                             {named ? constant(graph_, {.integer = -1}, DType::U64) : stream_,
                              as_word(named ? stream : Term(literal(graph_, draws_++)), "stream")});
    // Each loop moves the stream by a step of its own, which costs a kernel one addition.
    for (std::int64_t level = 0; level < std::ssize(iterations_); ++level) {
        const NodeRef stride = apply(
            graph_, Op::Mix, {constant(graph_, {.integer = level}, DType::U64), literal(graph_, std::int64_t{1})});
        const NodeRef odd = apply(graph_, Op::Or, {stride, literal(graph_, std::int64_t{1})});
        identity =
            apply(graph_, Op::Add, {identity, apply(graph_, Op::Multiply, {as_word(iterations_[level], "step"), odd})});
    }
    Nodes inputs{options_.seed, identity, as_word(offset, "offset")};
    inputs.insert(inputs.end(), lanes_.begin(), lanes_.end());
    return graph_.add({Op::Random, dtype, std::move(shape).value_or(element_shape_), std::move(inputs), {0}});
}

}  // namespace kiln::expr
