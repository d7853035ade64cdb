// Expressions, and the conversions of terms into arrays and numbers.

#include <algorithm>
#include <cmath>

#include "expr/limits.hpp"
#include "expr/syntax/names.hpp"
#include "expr/trace/tracer.hpp"
#include "expr/trace/vocabulary.hpp"

namespace kiln::expr {
namespace {

using Is = Term::Kind;
using Form = Expression::Kind;

// Whether nested lists hold nothing but Python numbers.
bool holds_only_numbers(const Term& term) {
    return term.is_sequence() ? std::ranges::all_of(term.items(), holds_only_numbers) : term.node && term.node->weak;
}

}  // namespace

Term Tracer::evaluate(const Expression& expression) {
    if (expression.kind == Form::Missing) return {};
    return placing_errors(expression.span, [&] {
        const Descent descent(*this);
        const Setting place(place_, expression.span.source->built_in ? place_ : &expression.span);
        Term term = evaluate_form(expression);
        if (term.weight() > 1) graph_.spend(term.weight());
        return term;
    });
}

Term Tracer::evaluate_form(const Expression& expression) {
    const std::vector<Expression>& children = expression.children;
    switch (expression.kind) {
    case Form::Number: return constant(graph_, expression.number, expression.dtype, true);
    case Form::String: return {Is::Text, expression.text};
    case Form::Ellipsis: return {Is::Ellipsis, ""};
    case Form::BuiltIn: return built_in(expression.text);
    case Form::Name:
    case Form::Attribute: {
        const std::vector<std::string> path = dotted_path(expression);
        return path.empty() ? attribute(evaluate(children[0]), expression.text) : look_up(expression, path);
    }
    case Form::Subscript: {
        const Term term = evaluate(children[0]);
        return subscript(term, evaluate(children[1]));
    }
    case Form::Slice: return {Is::Slice, evaluate_items(children)};
    case Form::Tuple: return {Is::Tuple, evaluate_items(children)};
    case Form::List: return {Is::List, evaluate_items(children)};
    case Form::Record: return evaluate_record(expression);
    case Form::Call: return evaluate_call(expression);
    case Form::Unary: return unary(expression.text, evaluate(children[0]));
    case Form::Chain: {
        Term left = evaluate(children[0]);
        for (const Expression& link : std::span(children).subspan(1))
            left = placing_errors(link.span, [&] { return binary(link.text, left, evaluate(link.children[0])); });
        return left;
    }
    case Form::Comparison: return evaluate_comparison(expression);
    case Form::Logical: return evaluate_logical(expression);
    case Form::Conditional:
        return choose(
            truth_of(evaluate(children[0])), [&] { return evaluate(children[1]); },
            [&] { return evaluate(children[2]); });
    case Form::Lambda: return make_closure(expression.definition);
    default: return {};
    }
}

Terms Tracer::evaluate_items(const std::vector<Expression>& expressions) {
    Terms items;
    for (const Expression& expression : expressions) {
        if (expression.kind != Form::Labelled)
            items.push_back(evaluate(expression));
        else
            append(items, unpack(evaluate(expression.children[0])));
    }
    return items;
}

Term Tracer::evaluate_record(const Expression& expression) {
    Terms items;
    std::vector<std::string> names;
    std::map<std::string, std::size_t> positions;
    const auto set = [&](const std::string& name, const Term& value) {
        graph_.spend(value.weight() + name.size() / 64);
        const auto [found, added] = positions.emplace(name, items.size());
        if (added) names.push_back(name);
        (added ? items.emplace_back() : items[found->second]) = value;
    };
    for (const Expression& field : expression.children) {
        const Term value = evaluate(field.children[0]);
        if (field.text != "**")
            set(field.text, value);
        else if (!value.is(Is::Record))
            fail_at(field.span, ErrorKind::Type, "'**' takes a record, not {}", describe(value));
        else
            for (std::size_t i = 0; i < value.items().size(); ++i) set(value.names()[i], value.items()[i]);
    }
    return {Is::Record, std::move(items), std::move(names)};
}

Term Tracer::evaluate_comparison(const Expression& expression) {
    Term left = evaluate(expression.children[0]);
    NodeRef holds = truth(graph_, true);
    for (const Expression& link : std::span(expression.children).subspan(1)) {
        placing_errors(link.span, [&] {
            under(holds, [&] {
                Term right = evaluate(link.children[0]);
                const NodeRef result = compare(link.text, left, right);
                holds = is_literal(holds, 1) ? result : apply(graph_, Op::And, {holds, result});
                left = std::move(right);
            });
        });
    }
    return holds;
}

Term Tracer::evaluate_logical(const Expression& expression) {
    const bool is_and = expression.text == "and";
    Term left = evaluate(expression.children[0]);
    for (const Expression& operand : std::span(expression.children).subspan(1)) {
        const NodeRef holds = truth_of(left);
        left = choose(is_and ? holds : negate(graph_, holds), [&] { return evaluate(operand); }, [&] { return left; });
    }
    return left;
}

Term Tracer::shape_of(NodeRef node) {
    Terms extents;
    for (const std::int64_t size : node->shape)
        extents.emplace_back(extent(graph_, size, {node->id, static_cast<std::int64_t>(extents.size())}));
    return {Is::Tuple, std::move(extents)};
}

Term Tracer::attribute(const Term& term, const std::string& name) {
    if (term.is(Is::Sparse) && (name == "T" || name == "toarray"))
        return name == "T" ? call_built_in("_csr_transpose", {term}) : built_in("_csr_to_dense").with_items({term});
    if (term.is(Is::Record) || term.is(Is::Sparse)) {
        if (const Term* field = term.field(name)) return *field;
        if (name == "keys" || name == "values" || name == "items") {
            graph_.spend(4 * term.whole_weight());
            Terms parts;
            for (const std::string& key : term.names()) {
                const Terms pair{{Is::Text, key}, term.items()[parts.size()]};
                parts.push_back(name == "items" ? Term(Is::Tuple, pair) : pair[name == "values"]);
            }
            return built_in("_same").with_items({{Is::Tuple, std::move(parts)}});
        }
        fail(ErrorKind::Name, "the record has no field '{}'{}", name, suggest_or_list(name, term.names()));
    }
    if (term.is(Is::Texts) && (name == "shape" || name == "size" || name == "ndim")) return attribute(term.node, name);
    if (!term.is(Is::Array) && !term.is(Is::List))
        fail(ErrorKind::Type, "{} has no attribute '{}'", describe(term), name);

    const NodeRef node = as_array(term);
    if (node->rank() == 0 && node->loops != 0 && (name == "shape" || name == "size" || name == "ndim"))
        measured_numbers_.push_back(node);
    if (name == "shape") return shape_of(node);
    if (name == "size") return extent(graph_, node->size(), {node->id, -1});
    if (name == "ndim") return literal(graph_, static_cast<std::int64_t>(node->rank()));
    if (name == "dtype") return Term::of(node->dtype);
    if (name == "T") return call_built_in("transpose", {node});
    if (name == "mT") return call_built_in("matrix_transpose", {node});
    if (name == "real" || name == "imag") return call_built_in(name, {node});
    if (const auto word = method_named(name)) return built_in(*word).with_items({node});
    std::vector<std::string> known = method_names();
    known.insert(known.end(), {"shape", "size", "ndim", "dtype", "T", "mT", "real", "imag"});
    fail(ErrorKind::Name, "an array has no attribute '{}'{}", name, suggest(name, known));
}

Terms Tracer::unpack(const Term& term) {
    if (term.is_sequence()) {
        Terms items;
        append(items, term.items());
        return items;
    }
    const bool is_range = term.is(Is::Range);
    if (!is_range && (!term.is(Is::Array) || term.node->rank() == 0))
        fail(ErrorKind::Type, "{} has no items to unpack", describe(term));
    const std::int64_t count = is_range ? as_integer(trip_count(term)) : term.node->shape[0];
    Terms items;
    for (std::int64_t i = 0; i < count; ++i)
        items.push_back(is_range ? range_item(term, literal(graph_, i)) : subscript(term, literal(graph_, i)));
    return items;
}

void Tracer::append(Terms& items, const Terms& more) {
    check_items(items.size() + more.size());
    for (const Term& item : more) graph_.spend(item.weight());
    items.insert(items.end(), more.begin(), more.end());
}

NodeRef Tracer::as_array(const Term& term) {
    if (term.is(Is::Array)) return term.node;
    if (term.is_sequence()) return stack_items(term);
    if (term.is(Is::Range)) return call_built_in("arange", term.items()).node;
    fail(ErrorKind::Type, "expected a number or an array, but got {}", describe(term));
}

NodeRef Tracer::stack_items(const Term& sequence) {
    graph_.spend(1 + sequence.items().size() / 4);
    Nodes parts;
    for (const Term& item : sequence.items()) parts.push_back(as_array(item));
    if (parts.empty()) return table(graph_, {}, float_dtype(), {0});
    DType dtype = DType::Bool;
    for (const NodeRef part : parts) {
        if (part->shape != parts[0]->shape)
            fail(ErrorKind::Value, "these items make no array: their shapes are {} and {}", describe(parts[0]->shape),
                 describe(part->shape));
        const bool follows_call = part->weak && part->dtype == DType::F64;
        dtype = promote(dtype, follows_call ? float_dtype() : part->dtype);
    }
    if (dtype == DType::F64 && holds_only_numbers(sequence)) dtype = float_dtype();
    Shape shape = parts[0]->shape;
    shape.insert(shape.begin(), static_cast<std::int64_t>(parts.size()));

    if (std::ranges::all_of(parts, [](NodeRef part) { return part->op == Op::Constant || part->op == Op::Table; })) {
        check_shape(shape);
        graph_.spend(element_count(shape) / 3);
        std::vector<Scalar> values;
        for (const NodeRef part : parts) {
            const auto items = part->op == Op::Table ? std::span<const Scalar>(graph_.tables[part->attrs[0]])
                                                     : std::span<const Scalar>(&part->value, 1);
            for (const Scalar& value : items) values.push_back(convert(value, part->dtype, dtype));
        }
        return table(graph_, std::move(values), dtype, std::move(shape));
    }
    shape[0] = 1;
    for (NodeRef& part : parts) part = reshape(graph_, cast(graph_, part, dtype), shape);
    return concatenate(graph_, std::move(parts), 0);
}

Scalar Tracer::known(NodeRef node) {
    if (node->loops != 0) throw NeedsUnrolling{node->loops};
    if (node->in_lane)
        fail(ErrorKind::Value,
             "a shape, an axis or a slice cannot differ between the lanes of a vmap, or the calls of a slot");
    if (node->origin == Origin::Call) assumptions_.push_back(node);
    if (node->on_host()) return node->value;
    const auto answer = options_.answers.find(node->id);
    if (answer == options_.answers.end()) throw NeedsValue{node};
    return answer->second;
}

std::int64_t Tracer::as_integer(const Term& term) {
    if (!term.is(Is::Array) || term.node->rank() != 0 || kind_of(term.node->dtype) == Complex)
        fail(ErrorKind::Type, "expected a whole number, but got {}", describe(term));
    const Scalar value = known(term.node);
    const bool inexact = is_inexact(term.node->dtype);
    if (inexact && value.real != std::floor(value.real))
        fail(ErrorKind::Type, "expected a whole number, but got {}", value.real);
    if (inexact ? std::abs(value.real) >= 0x1p63 : is_unsigned(term.node->dtype) && value.integer < 0)
        fail(ErrorKind::Limit, "{} is too large for a size or an index", describe(value, term.node->dtype));
    return inexact ? static_cast<std::int64_t>(value.real) : value.integer;
}

Shape Tracer::as_integers(const Term& term) {
    if (term.is(Is::Array) && term.node->op == Op::Table && term.node->rank() == 1 && !is_inexact(term.node->dtype)) {
        Shape values;
        for (const Scalar& value : graph_.tables[term.node->attrs[0]]) values.push_back(value.integer);
        return values;
    }
    const bool several =
        term.is_sequence() || term.is(Is::Range) ||
        (term.is(Is::Array) && term.node->rank() == 1 && term.node->size() <= std::int64_t{max_arguments});
    if (!several) return {as_integer(term)};
    Shape values;
    for (const Term& item : unpack(term)) values.push_back(as_integer(item));
    return values;
}

}  // namespace kiln::expr
