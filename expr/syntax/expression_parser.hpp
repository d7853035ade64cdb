#pragma once

#include <map>

#include "expr/cpp/front_end.hpp"
#include "expr/syntax/lexer.hpp"

namespace kiln::expr {

// A cursor over tokens that can read Python's expressions. The statement parser builds on it.
class ExpressionParser {
protected:
    ExpressionParser(std::shared_ptr<const Source> source, FindCppFrontEnd find_cpp)
        : source_(std::move(source)), find_cpp_(find_cpp), tokens_(tokenize(source_)) {}

    // Bounds the parser's recursion, and with it the depth of the tree.
    class Nested {
    public:
        explicit Nested(ExpressionParser& parser) : parser_(parser), before_(parser.depth_) { deepen(); }
        Nested(const Nested&) = delete;
        ~Nested() { parser_.depth_ = before_; }
        void deepen();

    private:
        ExpressionParser& parser_;
        int before_;
    };

    const Token& peek(std::size_t ahead = 0) const { return tokens_[std::min(position_ + ahead, tokens_.size() - 1)]; }
    const Token& next() { return tokens_[position_ + 1 < tokens_.size() ? position_++ : position_]; }
    bool at(std::string_view text) const { return peek().text == text; }
    bool accept(std::string_view text);
    void expect(std::string_view text);
    std::string expect_name();
    [[noreturn]] void unexpected(std::string_view wanted) const;
    Span span_of(const Token& token) const { return {source_, token.begin, token.end()}; }
    // From `begin` to the end of the last token read.
    Span span_from(std::uint32_t begin) const { return {source_, begin, tokens_[position_ - 1].end()}; }

    Expression expression();
    // One expression, or a tuple of them without brackets.
    Expression expressions();
    Expression loop_targets();
    std::vector<Parameter> parameters(std::string_view closer);
    // Skips a type annotation or reads nothing.
    void skip_annotation(std::string_view introducer);
    bool at_expression() const;

    // An empty path hides an import.
    void set_import(const std::string& name, std::vector<std::string> path);
    bool is_imported(std::string_view name) const;
    // Gives what `restore_imports` takes at the end of the function.
    std::size_t hide_imports(const std::vector<Parameter>& parameters);
    void restore_imports(std::size_t outer);

    std::shared_ptr<const Source> source_;

private:
    Expression lambda();
    Expression logical(std::string_view word);
    Expression negation();
    Expression comparison();
    Expression chain(std::size_t level);
    Expression unary();
    Expression postfix();
    Expression atom();
    Expression name();
    Expression sequence(Expression::Kind kind, std::string_view closer);
    Expression record();
    Expression argument();
    Expression subscript();
    Expression slice();
    Expression listed(Expression (ExpressionParser::*item)());
    Expression spread_or_expression();
    Expression target() { return chain(0); }

    FindCppFrontEnd find_cpp_;
    std::vector<Token> tokens_;
    // Names that import lines brought, and the dotted names that they stand for.
    std::map<std::string, std::vector<std::string>, std::less<>> imports_;
    // What each name stood for before it was set.
    std::vector<std::pair<std::string, std::vector<std::string>>> hidden_imports_;
    std::size_t position_ = 0;
    int depth_ = 0;
};

}  // namespace kiln::expr
