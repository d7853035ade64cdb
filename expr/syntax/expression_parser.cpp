#include "expr/syntax/expression_parser.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <utility>

#include "expr/limits.hpp"

namespace kiln::expr {
namespace {

using Form = Expression::Kind;

// From the loosest binding to the tightest.
const std::array<std::vector<std::string_view>, 6> binary_levels{
    {{"|"}, {"^"}, {"&"}, {"<<", ">>"}, {"+", "-"}, {"*", "/", "//", "%", "@"}}};

template <class... Children>
Expression make(Form kind, Span span, std::string_view text = {}, Children&&... children) {
    Expression node{.kind = kind, .span = std::move(span), .text = std::string(text)};
    (node.children.push_back(std::forward<Children>(children)), ...);
    return node;
}

Expression number(const Token& token, const Span& span) {
    Expression node = make(Form::Number, span);
    std::string text(token.text);
    std::erase(text, '_');
    const std::size_t prefix = text.size() > 2 && text[0] == '0' ? std::string_view("xXoObB").find(text[1]) : 6;
    const int base = prefix < 6 ? std::array{16, 8, 2}[prefix / 2] : 10;
    const bool imaginary = text.back() == 'j' || text.back() == 'J';
    const char *first = text.data() + (base == 10 ? 0 : 2), *last = text.data() + text.size() - imaginary;

    std::from_chars_result read{};
    if (base == 10 && (imaginary || text.find_first_of(".eE") != std::string::npos)) {
        double& value = imaginary ? node.number.imag : node.number.real;
        node.dtype = imaginary ? DType::C128 : DType::F64;
        read = std::from_chars(first, last, value);
        if (read.ec == std::errc::result_out_of_range && text.find('-') == std::string::npos)
            value = std::numeric_limits<double>::infinity();
    } else {
        std::uint64_t value = 0;
        read = std::from_chars(first, last, value, base);
        if (read.ec == std::errc::result_out_of_range)
            fail_at(span, ErrorKind::Value, "this integer does not fit 64 bits; write it as a float");
        node.number.integer = static_cast<std::int64_t>(value);
        node.dtype = node.number.integer < 0 ? DType::U64 : DType::I64;
    }
    if (read.ptr != last || (imaginary && base != 10))
        fail_at(span, ErrorKind::Syntax, "'{}' is not a number", token.text);
    return node;
}

std::string unquote(std::string_view text) {
    const std::size_t quote = text.size() >= 6 && text[1] == text[0] && text[2] == text[0] ? 3 : 1;
    std::string result;
    for (std::size_t i = quote; i < text.size() - quote; ++i) {
        if (text[i] == '\\' && std::string_view("\\'\"").find(text[i + 1]) != std::string_view::npos) ++i;
        result += text[i];
    }
    return result;
}

}  // namespace

void ExpressionParser::Nested::deepen() {
    // The outermost expression is not nested in anything.
    if (++parser_.depth_ > max_nesting + 1)
        fail_at(parser_.span_of(parser_.peek()), ErrorKind::Limit, "the formula is past the limit of nesting 200 deep");
}

bool ExpressionParser::accept(std::string_view text) {
    if (!at(text)) return false;
    next();
    return true;
}

void ExpressionParser::expect(std::string_view text) {
    if (!accept(text)) unexpected(fmt::format("'{}'", text));
}

std::string ExpressionParser::expect_name() {
    if (peek().kind != TokenKind::Name) unexpected("a name");
    return std::string(next().text);
}

void ExpressionParser::unexpected(std::string_view wanted) const {
    const Token& token = peek();
    const Span span = span_of(token);
    for (const std::string_view word :
         {"async", "await", "class", "del", "global", "nonlocal", "raise", "try", "with", "yield"})
        if (at(word)) fail_at(span, ErrorKind::Syntax, "'{}' is not supported in formulas", word);
    if (at("for") && position_ > 0)
        fail_at(span, ErrorKind::Syntax, "comprehensions are not supported; write it on whole arrays");
    const std::string found = token.kind == TokenKind::Indent ? "an indented line"
                              : token.text.empty()            ? "the end of the line"
                                                              : fmt::format("'{}'", token.text.substr(0, 40));
    fail_at(span, ErrorKind::Syntax, "expected {}, found {}", wanted, found);
}

bool ExpressionParser::at_expression() const {
    const TokenKind kind = peek().kind;
    if (kind == TokenKind::Name || kind == TokenKind::Number || kind == TokenKind::String ||
        kind == TokenKind::CppLambda)
        return true;
    const auto openers = {"(", "[", "{", "-", "+", "~", "*", "...", "not", "lambda", "None", "True", "False"};
    return std::ranges::any_of(openers, [this](std::string_view text) { return at(text); });
}

Expression ExpressionParser::listed(Expression (ExpressionParser::*item)()) {
    const std::uint32_t begin = peek().begin;
    Expression first = (this->*item)();
    if (!at(",") && first.kind != Form::Labelled) return first;
    Expression tuple = make(Form::Tuple, {}, {}, std::move(first));
    while (accept(",") && (at_expression() || (item == &ExpressionParser::slice && at(":"))))
        tuple.children.push_back((this->*item)());
    tuple.span = span_from(begin);
    return tuple;
}

Expression ExpressionParser::expressions() { return listed(&ExpressionParser::spread_or_expression); }
Expression ExpressionParser::loop_targets() { return listed(&ExpressionParser::target); }
Expression ExpressionParser::subscript() { return listed(&ExpressionParser::slice); }

Expression ExpressionParser::spread_or_expression() {
    if (!at("*")) return expression();
    const Span span = span_of(next());
    return make(Form::Labelled, span, "*", expression());
}

Expression ExpressionParser::expression() {
    const Nested nested(*this);
    if (at("lambda")) return lambda();
    const std::uint32_t begin = peek().begin;
    Expression chosen = logical("or");
    if (!accept("if")) return chosen;
    Expression condition = logical("or");
    expect("else");
    Expression otherwise = expression();
    return make(Form::Conditional, span_from(begin), {}, std::move(condition), std::move(chosen), std::move(otherwise));
}

Expression ExpressionParser::lambda() {
    const Span keyword = span_of(next());
    Definition definition{.name = "lambda", .span = keyword, .parameters = parameters(":")};
    const std::size_t outer_imports = hide_imports(definition.parameters);
    Expression body = expression();
    restore_imports(outer_imports);
    definition.body.push_back({.kind = Statement::Kind::Return, .span = body.span, .value = std::move(body)});
    Expression node = make(Form::Lambda, span_from(keyword.begin));
    node.definition = std::make_shared<const Definition>(std::move(definition));
    return node;
}

void ExpressionParser::skip_annotation(std::string_view introducer) {
    if (accept(introducer)) expression();
}

std::vector<Parameter> ExpressionParser::parameters(std::string_view closer) {
    std::vector<Parameter> list;
    bool after_star = false;
    while (!at(closer)) {
        Parameter parameter{.name = {}, .variadic = !after_star && accept("*"), .keyword_only = after_star};
        after_star |= parameter.variadic;
        if (parameter.variadic && accept(",")) continue;
        const Span span = span_of(peek());
        parameter.name = expect_name();
        if (std::ranges::count(list, parameter.name, &Parameter::name) > 0)
            fail_at(span, ErrorKind::Syntax, "the parameter '{}' is named twice", parameter.name);
        if (list.size() == max_arguments) fail_at(span, ErrorKind::Limit, "this is past the limit of 256 arguments");
        if (closer != ":") skip_annotation(":");
        if (!parameter.variadic && accept("=")) parameter.fallback = expression();
        list.push_back(std::move(parameter));
        if (!accept(",")) break;
    }
    expect(closer);
    return list;
}

Expression ExpressionParser::logical(std::string_view word) {
    const auto operand = [&] { return word == "or" ? logical("and") : negation(); };
    Expression first = operand();
    if (!at(word)) return first;
    const std::uint32_t begin = first.span.begin;
    Expression node = make(Form::Logical, {}, word, std::move(first));
    while (accept(word)) node.children.push_back(operand());
    node.span = span_from(begin);
    return node;
}

Expression ExpressionParser::negation() {
    if (!at("not")) return comparison();
    const Nested nested(*this);
    const std::uint32_t begin = next().begin;
    Expression operand = negation();
    return make(Form::Unary, span_from(begin), "not", std::move(operand));
}

Expression ExpressionParser::comparison() {
    const auto at_operator = [this] {
        return at("<") || at("<=") || at(">") || at(">=") || at("==") || at("!=") || at("is") || at("in") || at("not");
    };
    Expression first = chain(0);
    if (!at_operator()) return first;
    const std::uint32_t begin = first.span.begin;
    Expression node = make(Form::Comparison, {}, {}, std::move(first));
    while (at_operator()) {
        const Token& token = next();
        if (token.text == "not") expect("in");
        const std::string_view text = token.text == "not"                   ? "not in"
                                      : token.text == "is" && accept("not") ? "is not"
                                                                            : token.text;
        node.children.push_back(make(Form::Operator, span_of(token), text, chain(0)));
    }
    node.span = span_from(begin);
    return node;
}

// A run of operators of one level is a list, not a tree, so that a long sum does not nest.
Expression ExpressionParser::chain(std::size_t level) {
    if (level == binary_levels.size()) return unary();
    const auto at_operator = [&] { return std::ranges::count(binary_levels[level], peek().text) > 0; };
    Expression first = chain(level + 1);
    if (!at_operator()) return first;
    const std::uint32_t begin = first.span.begin;
    Expression node = make(Form::Chain, {}, {}, std::move(first));
    while (at_operator()) {
        const Token& token = next();
        node.children.push_back(make(Form::Operator, span_of(token), token.text, chain(level + 1)));
    }
    node.span = span_from(begin);
    return node;
}

Expression ExpressionParser::unary() {
    const std::uint32_t begin = peek().begin;
    if (at("-") || at("+") || at("~")) {
        const Nested nested(*this);
        const std::string_view text = next().text;
        Expression operand = unary();
        // The most negative int64 can only be written with its sign.
        if (text == "-" && operand.kind == Form::Number && operand.number.integer == INT64_MIN) {
            operand.dtype = operand.dtype == DType::U64 ? DType::I64 : DType::U64;
            return operand;
        }
        return make(Form::Unary, span_from(begin), text, std::move(operand));
    }
    Expression base = postfix();
    if (!at("**")) return base;
    const Nested nested(*this);
    const Span span = span_of(next());
    Expression link = make(Form::Operator, span, "**", unary());
    return make(Form::Chain, span_from(begin), {}, std::move(base), std::move(link));
}

Expression ExpressionParser::postfix() {
    const std::uint32_t begin = peek().begin;
    Expression node = atom();
    std::optional<Nested> nested;
    for (int links = 0; at(".") || at("[") || at("("); ++links) {
        // The first link's brackets count as a level of their own.
        if (links > 0) nested ? nested->deepen() : static_cast<void>(nested.emplace(*this));
        if (accept(".")) {
            const std::string field = expect_name();
            node = make(Form::Attribute, {}, field, std::move(node));
        } else if (accept("[")) {
            node = make(Form::Subscript, {}, {}, std::move(node), subscript());
            expect("]");
        } else {
            next();
            node = make(Form::Call, {}, {}, std::move(node));
            while (!at(")")) {
                if (node.children.size() > max_arguments)
                    fail_at(span_of(peek()), ErrorKind::Limit, "this is past the limit of 256 arguments");
                node.children.push_back(argument());
                if (!accept(",")) break;
            }
            expect(")");
        }
        node.span = span_from(begin);
    }
    return node;
}

Expression ExpressionParser::argument() {
    const bool keyword = peek().kind == TokenKind::Name && peek(1).text == "=";
    if (!keyword && !at("**")) return spread_or_expression();
    const Token& label = next();
    if (keyword) next();
    return make(Form::Labelled, span_of(label), label.text, expression());
}

Expression ExpressionParser::slice() {
    const std::uint32_t begin = peek().begin;
    Expression start = at(":") ? Expression{} : expression();
    if (!accept(":")) return start;
    Expression stop = at_expression() ? expression() : Expression{};
    Expression step = accept(":") && at_expression() ? expression() : Expression{};
    return make(Form::Slice, span_from(begin), {}, std::move(start), std::move(stop), std::move(step));
}

Expression ExpressionParser::atom() {
    const Span span = span_of(peek());
    if (peek().kind == TokenKind::Name) return name();
    if (peek().kind == TokenKind::Number) return number(next(), span);
    if (peek().kind == TokenKind::String) {
        std::string text;
        while (peek().kind == TokenKind::String) text += unquote(next().text);
        return make(Form::String, span_from(span.begin), text);
    }
    if (peek().kind == TokenKind::CppLambda) {
        if (!find_cpp_) unexpected("a value");
        Expression node = make(Form::Lambda, span_of(next()));
        node.definition = std::make_shared<const Definition>(define_cpp_lambda(span, find_cpp_()));
        return node;
    }
    if (at("True") || at("False"))
        return {.kind = Form::Number, .span = span, .number = {.integer = next().text == "True"}, .dtype = DType::Bool};
    if (accept("None")) return make(Form::None, span);
    if (accept("...")) return make(Form::Ellipsis, span);
    if (at("[")) return sequence(Form::List, "]");
    if (at("{")) return record();
    if (!at("(")) unexpected("a value");
    if (peek(1).text == ")") return sequence(Form::Tuple, ")");
    next();
    Expression inner = expressions();
    expect(")");
    return inner;
}

void ExpressionParser::set_import(const std::string& name, std::vector<std::string> path) {
    hidden_imports_.emplace_back(name, std::exchange(imports_[name], std::move(path)));
}

bool ExpressionParser::is_imported(std::string_view name) const {
    const auto found = imports_.find(name);
    return found != imports_.end() && !found->second.empty();
}

std::size_t ExpressionParser::hide_imports(const std::vector<Parameter>& parameters) {
    const std::size_t outer = hidden_imports_.size();
    for (const Parameter& parameter : parameters) set_import(parameter.name, {});
    return outer;
}

void ExpressionParser::restore_imports(std::size_t outer) {
    for (; hidden_imports_.size() > outer; hidden_imports_.pop_back())
        imports_[hidden_imports_.back().first] = std::move(hidden_imports_.back().second);
}

Expression ExpressionParser::name() {
    const Token& token = next();
    if (!is_imported(token.text)) return make(Form::Name, span_of(token), token.text);
    const std::vector<std::string>& path = imports_.find(token.text)->second;
    Expression node = make(Form::Name, span_of(token), path.front());
    for (std::size_t part = 1; part < path.size(); ++part)
        node = make(Form::Attribute, span_of(token), path[part], std::move(node));
    return node;
}

Expression ExpressionParser::sequence(Expression::Kind kind, std::string_view closer) {
    const std::uint32_t begin = next().begin;
    Expression node = make(kind, {});
    while (!at(closer)) {
        node.children.push_back(spread_or_expression());
        if (!accept(",")) break;
    }
    expect(closer);
    node.span = span_from(begin);
    return node;
}

Expression ExpressionParser::record() {
    const std::uint32_t begin = next().begin;
    Expression node = make(Form::Record, {});
    while (!at("}")) {
        if (!at("**") && peek().kind != TokenKind::String) unexpected("a field's name in quotes");
        const Token& label = next();
        if (label.kind == TokenKind::String) expect(":");
        const std::string text = label.kind == TokenKind::String ? unquote(label.text) : "**";
        if (label.kind == TokenKind::String && text.starts_with('*'))
            fail_at(span_of(label), ErrorKind::Syntax, "a field's name cannot start with '*'");
        node.children.push_back(make(Form::Labelled, span_of(label), text, expression()));
        if (!accept(",")) break;
    }
    expect("}");
    node.span = span_from(begin);
    return node;
}

}  // namespace kiln::expr
