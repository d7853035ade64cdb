#include "expr/syntax/parser.hpp"

#include <algorithm>
#include <utility>

#include "expr/syntax/expression_parser.hpp"

namespace kiln::expr {
namespace {

using Form = Expression::Kind;
using Does = Statement::Kind;

// numpy.lib.stride_tricks
constexpr std::size_t longest_module_path = 3;

void check_target(const Expression& target) {
    if (target.kind == Form::Tuple || target.kind == Form::List) {
        std::ranges::for_each(target.children, check_target);
    } else if (target.kind == Form::Subscript || target.kind == Form::Attribute) {
        check_target(target.children[0]);
    } else if (target.kind != Form::Name) {
        fail_at(target.span, ErrorKind::Syntax, "cannot assign to this; to compare, write '=='");
    }
}

Statement define(const std::string& name, Expression function) {
    const Span span = function.span;
    Statement statement{.kind = Does::Assign, .span = span, .value = std::move(function)};
    statement.targets.push_back({.kind = Form::Name, .span = span, .text = name});
    return statement;
}

class Parser : ExpressionParser {
public:
    Parser(std::shared_ptr<const Source> source, FindCppFrontEnd find_cpp)
        : ExpressionParser(std::move(source), find_cpp) {}

    Program program() {
        Program program{.source = source_};
        Block& statements = program.statements;
        while (peek().kind != TokenKind::End) statement(statements);
        if (!statements.empty() && statements.back().kind == Does::Evaluate) {
            Expression last = std::move(statements.back().value);
            statements.pop_back();
            if (last.kind == Form::Lambda)
                statements.push_back(define("lambda", std::move(last)));
            else
                program.result = std::move(last);
        }
        for (const Statement& each : statements)
            if (each.kind == Does::Assign && each.value.kind == Form::Lambda && each.targets[0].kind == Form::Name)
                program.functions.push_back(each.targets[0].text);
        if (program.functions.empty() && program.result.kind == Form::Missing)
            fail_at(span_of(peek()), ErrorKind::Syntax, "expected an expression, a lambda or a def");
        return program;
    }

private:
    void statement(Block& into) {
        if (at("def")) return into.push_back(function());
        if (at("if")) return into.push_back(conditional());
        if (at("for") || at("while")) return into.push_back(loop());
        simple_line(into);
    }

    void simple_line(Block& into) {
        do simple(into);
        while (accept(";") && peek().kind != TokenKind::Newline);
        if (peek().kind != TokenKind::Newline) unexpected("an operator or the end of the line");
        next();
    }

    Block block() {
        const Nested nested(*this);
        expect(":");
        Block body;
        if (peek().kind != TokenKind::Newline) {
            simple_line(body);
            return body;
        }
        next();
        if (peek().kind != TokenKind::Indent) unexpected("an indented block");
        next();
        while (peek().kind != TokenKind::Dedent) statement(body);
        next();
        return body;
    }

    Statement function() {
        next();
        const Span span = span_of(peek());
        Definition definition{.name = expect_name(), .span = span};
        expect("(");
        definition.parameters = parameters(")");
        skip_annotation("->");
        set_import(definition.name, {});
        const std::size_t outer_imports = hide_imports(definition.parameters);
        const bool in_function = std::exchange(in_function_, true), in_loop = std::exchange(in_loop_, false);
        definition.body = block();
        in_function_ = in_function;
        in_loop_ = in_loop;
        restore_imports(outer_imports);
        const auto shared = std::make_shared<const Definition>(std::move(definition));
        return define(shared->name, {.kind = Form::Lambda, .span = span, .definition = shared});
    }

    Statement conditional() {
        next();
        Statement statement{.kind = Does::If, .span = {}, .value = expression()};
        statement.span = statement.value.span;
        statement.body = block();
        if (at("elif")) {
            const Nested nested(*this);
            statement.otherwise.push_back(conditional());
        } else if (accept("else")) {
            statement.otherwise = block();
        }
        return statement;
    }

    Statement loop() {
        const Token& keyword = next();
        Statement statement{.kind = keyword.text == "for" ? Does::For : Does::While, .span = span_of(keyword)};
        if (statement.kind == Does::For) {
            statement.targets.push_back(loop_targets());
            check_target(statement.targets[0]);
            expect("in");
        }
        statement.value = expressions();
        for (Expression& target : statement.targets) take_from_imports(target);
        const bool in_loop = std::exchange(in_loop_, true);
        statement.body = block();
        in_loop_ = in_loop;
        if (at("else")) fail_at(span_of(peek()), ErrorKind::Syntax, "'else' after a loop is not supported");
        return statement;
    }

    void simple(Block& into) {
        const Span span = span_of(peek());
        if (accept("pass")) return;
        if (at("import") || at("from")) return import_line();
        if (at("break") || at("continue")) {
            if (!in_loop_) fail_at(span, ErrorKind::Syntax, "'{}' is outside a loop", peek().text);
            return into.push_back({.kind = next().text == "break" ? Does::Break : Does::Continue, .span = span});
        }
        if (accept("assert")) {
            Expression fails{Form::Call, span, {}, {{Form::BuiltIn, span, "_fails"}, expression()}};
            Expression report{Form::Call, span, {}, {{Form::BuiltIn, span, "_report"}}};
            if (accept(",")) report.children.push_back(expression());
            return into.push_back({.kind = Does::If,
                                   .span = span,
                                   .value = std::move(fails),
                                   .body = {{.kind = Does::Evaluate, .span = span, .value = std::move(report)}}});
        }
        if (accept("return")) {
            if (!in_function_) fail_at(span, ErrorKind::Syntax, "'return' is outside a def");
            return into.push_back(
                {.kind = Does::Return, .span = span, .value = at_expression() ? expressions() : Expression{}});
        }
        Statement statement = assignment();
        const bool docstring = statement.kind == Does::Evaluate && statement.value.kind == Form::String &&
                               (in_function_ || peek(1).kind != TokenKind::End);
        if (!docstring) into.push_back(std::move(statement));
    }

    Statement assignment() {
        Statement statement{.kind = Does::Evaluate, .span = {}, .value = expressions()};
        statement.span = statement.value.span;
        const auto take_target = [&](Does kind) {
            check_target(statement.value);
            statement.kind = kind;
            statement.targets.push_back(std::move(statement.value));
            statement.span = span_of(next());
            statement.value = expressions();
        };
        const std::string_view text = peek().text;
        if (peek().kind == TokenKind::Symbol && text.size() > 1 && text.ends_with('=')) {
            statement.text = text.substr(0, text.size() - 1);
            take_target(Does::Augment);
            return statement;
        }
        if (at(":") && statement.value.kind == Form::Name) {
            skip_annotation(":");
            if (!at("=")) unexpected("'='");
        }
        while (at("=")) take_target(Does::Assign);
        for (Expression& target : statement.targets) take_from_imports(target);
        return statement;
    }

    std::vector<std::string> module_path() {
        const Span span = span_of(peek());
        std::vector<std::string> path{expect_name()};
        while (accept(".")) path.push_back(expect_name());
        if (path[0] == "cupy") path[0] = "numpy";
        if (path[0] != "numpy" && path[0] != "math" && path[0] != "scipy")
            fail_at(span, ErrorKind::Name, "cannot import '{}'; formulas know numpy, cupy, scipy and math", path[0]);
        if (path.size() > longest_module_path) fail_at(span, ErrorKind::Name, "there is no such module");
        return path;
    }

    // An imported name that is assigned to becomes an ordinary one.
    void take_from_imports(Expression& target) {
        if (target.kind == Form::Tuple || target.kind == Form::List) {
            for (Expression& part : target.children) take_from_imports(part);
            return;
        }
        const std::string name = source_->text.substr(target.span.begin, target.span.end - target.span.begin);
        if (!is_identifier(name)) return;
        target = {.kind = Form::Name, .span = target.span, .text = name};
        if (is_imported(name)) set_import(name, {});
    }

    void import_line() {
        const bool from = next().text == "from";
        const std::vector<std::string> module = from ? module_path() : std::vector<std::string>{};
        if (from) expect("import");
        if (from && accept("*")) return;
        const bool bracketed = from && accept("(");
        do {
            std::vector<std::string> path = from ? module : module_path();
            if (from) path.push_back(expect_name());
            if (accept("as"))
                set_import(expect_name(), path);
            else if (from)
                set_import(path.back(), path);
        } while (accept(",") && !at(")"));
        if (bracketed) expect(")");
    }

    bool in_function_ = false;
    bool in_loop_ = false;
};

}  // namespace

std::shared_ptr<const Program> parse(Source source, FindCppFrontEnd find_cpp) {
    return std::make_shared<const Program>(
        Parser(std::make_shared<const Source>(std::move(source)), find_cpp).program());
}

}  // namespace kiln::expr
