#pragma once

// From Clang's tree of one lambda to ours. Every conversion that Clang found becomes a cast, so C++'s rules hold.

#include <clang/AST/ASTContext.h>
#include <clang/AST/ExprCXX.h>

#include <map>

#include "expr/syntax/ast.hpp"

namespace kiln::expr {

// A lambda's text, set into a whole C++ file.
struct Setting {
    Span lambda;
    std::size_t offset;

    // In the user's text; the whole lambda for a place outside it.
    Span span_at(const clang::SourceManager& files, clang::SourceLocation begin, clang::SourceLocation end) const;
};

class Lowering {
public:
    Lowering(const clang::ASTContext& context, Setting setting) : context_(context), setting_(std::move(setting)) {}

    std::vector<Parameter> parameters(const clang::FunctionDecl& function);
    Block body(const clang::FunctionDecl& function);

private:
    // expressions.cpp
    Expression value(const clang::Expr* given);
    Expression constant(const clang::Expr* given) const;
    Expression unary(const clang::UnaryOperator& node);
    Expression binary(const clang::BinaryOperator& node);
    Expression arithmetic(clang::BinaryOperatorKind kind, clang::QualType type, Expression left, Expression right,
                          const Span& span) const;
    Expression call(const clang::CallExpr& node);
    Expression several(const clang::Expr& node, llvm::ArrayRef<const clang::Expr*> items);
    Expression lazily(const clang::Expr* given);
    Expression converted(Expression value, clang::QualType type) const;
    Expression variable(const clang::Expr* given);
    Expression assign(Expression target, Expression value);
    Expression kept(Expression value);
    DType dtype_of(clang::QualType type, const Span& span) const;

    // statements.cpp
    Block block(const clang::Stmt* given);
    void add(const clang::Stmt* given);
    void declare(const clang::Decl* given);
    void loop(const clang::Stmt& node, const clang::Expr* condition, const clang::Stmt* body, const clang::Expr* step);
    bool counted_loop(const clang::ForStmt& node);
    Statement break_unless(const clang::Expr* condition);
    Expression name_of(const clang::ValueDecl* declared, const Span& span);

    template <class Node>
    Span span_of(const Node& node) const {
        return setting_.span_at(context_.getSourceManager(), node.getBeginLoc(), node.getEndLoc());
    }
    [[noreturn]] static void refuse(const Span& span, std::string_view what) {
        fail_at(span, ErrorKind::Syntax, "{} not supported in a C++ lambda", what);
    }
    static Expression word(const std::string& name, const Span& span, std::vector<Expression> arguments);

    const clang::ASTContext& context_;
    Setting setting_;
    // Where statements go, those of side effects too.
    Block* out_ = nullptr;
    // What a `continue` must do first.
    Block before_next_;
    std::map<const clang::ValueDecl*, std::string> names_;
    int temporaries_ = 0, depth_ = 0;
};

}  // namespace kiln::expr
