#include <clang/AST/StmtCXX.h>
#include <llvm/Support/SaveAndRestore.h>

#include "expr/clang/lowering.hpp"
#include "expr/limits.hpp"
#include "expr/syntax/names.hpp"

namespace kiln::expr {
namespace {

using Does = Statement::Kind;
using llvm::dyn_cast;
using llvm::dyn_cast_or_null;

bool reads_any(const Expression& expression, const std::set<std::string>& names) {
    return (expression.kind == Expression::Kind::Name && names.contains(expression.text)) ||
           llvm::any_of(expression.children, [&](const Expression& child) { return reads_any(child, names); });
}

bool is_variable(const clang::Expr* given, const clang::Decl* declared) {
    const auto* reference = dyn_cast<clang::DeclRefExpr>(given->IgnoreParenImpCasts());
    return reference && reference->getDecl() == declared;
}

}  // namespace

// A def has one scope, so a name that is declared again is told apart.
Expression Lowering::name_of(const clang::ValueDecl* declared, const Span& span) {
    if (!names_.contains(declared)) {
        std::string name = declared->getName().str();
        if (name.empty() || llvm::is_contained(llvm::make_second_range(names_), name))
            name += fmt::format(" {}", names_.size());
        names_[declared] = name;
    }
    return {Expression::Kind::Name, span, names_.at(declared)};
}

std::vector<Parameter> Lowering::parameters(const clang::FunctionDecl& function) {
    std::vector<Parameter> all;
    if (function.isVariadic()) refuse(setting_.lambda, "'...' is");
    if (function.getNumParams() > max_arguments)
        fail_at(setting_.lambda, ErrorKind::Limit, "the parameters are past the limit of 256");
    for (const clang::ParmVarDecl* parameter : function.parameters()) {
        const Span span = span_of(*parameter);
        if (parameter->isParameterPack()) refuse(span, "'...' is");
        const clang::QualType type = parameter->getType(), held = type.getNonReferenceType();
        if (!held->isDependentType() || held->isPointerType()) dtype_of(held.isConstQualified() ? held : type, span);
        all.push_back({name_of(parameter, span).text});
        if (!parameter->hasDefaultArg()) continue;
        if (!parameter->hasUninstantiatedDefaultArg() && !parameter->getDefaultArg()->isInstantiationDependent())
            all.back().fallback = constant(parameter->getDefaultArg());
        if (all.back().fallback.kind == Expression::Kind::Missing) refuse(span, "a default that is not a constant is");
    }
    return all;
}

Block Lowering::body(const clang::FunctionDecl& function) {
    if (function.getReturnType()->isVoidType())
        fail_at(setting_.lambda, ErrorKind::Type, "this C++ lambda returns nothing");
    Block statements;
    out_ = &statements;
    for (const clang::ParmVarDecl* parameter : function.parameters()) {
        const Expression name = name_of(parameter, span_of(*parameter));
        const clang::QualType type = parameter->getType();
        assign(name, converted(name, type->isRValueReferenceType() ? type->getPointeeType() : type));
    }
    add(function.getBody());
    return statements;
}

Block Lowering::block(const clang::Stmt* given) {
    Block statements;
    const llvm::SaveAndRestore inside(out_, &statements);
    add(given);
    return statements;
}

void Lowering::declare(const clang::Decl* given) {
    if (llvm::isa<clang::TypedefNameDecl, clang::UsingDecl, clang::UsingDirectiveDecl, clang::StaticAssertDecl>(given))
        return;
    const Span span = span_of(*given);
    const auto* local = dyn_cast<clang::VarDecl>(given);
    if (llvm::isa<clang::DecompositionDecl>(given) || !local) refuse(span, "this kind of declaration is");
    // It would have to follow what it refers to.
    if (local->getType()->isReferenceType()) refuse(span, "local references are");
    Expression zero{.kind = Expression::Kind::Number, .span = span};
    Expression start = local->hasInit() ? value(local->getInit()) : converted(std::move(zero), local->getType());
    assign(name_of(local, span), std::move(start));
}

void Lowering::add(const clang::Stmt* given) {
    if (!given || llvm::isa<clang::NullStmt>(given)) return;
    const Span span = span_of(*given);
    const llvm::SaveAndRestore deeper(depth_, depth_ + 1);
    if (depth_ > max_nesting) fail_at(span, ErrorKind::Limit, "the formula is past the limit of nesting 200 deep");
    if (const auto* expression = dyn_cast<clang::Expr>(given)) {
        value(expression);
    } else if (const auto* compound = dyn_cast<clang::CompoundStmt>(given)) {
        for (const clang::Stmt* each : compound->body()) add(each);
    } else if (const auto* declaration = dyn_cast<clang::DeclStmt>(given)) {
        for (const clang::Decl* each : declaration->decls()) declare(each);
    } else if (const auto* result = dyn_cast<clang::ReturnStmt>(given)) {
        Expression returned = value(result->getRetValue());
        out_->push_back({Does::Return, span, {}, std::move(returned)});
    } else if (const auto* choice = dyn_cast<clang::IfStmt>(given); choice && choice->getCond()) {
        add(choice->getInit());
        add(choice->getConditionVariableDeclStmt());
        Statement statement{Does::If,
                            span_of(*choice->getCond()),
                            {},
                            value(choice->getCond()),
                            {},
                            block(choice->getThen()),
                            block(choice->getElse())};
        out_->push_back(std::move(statement));
    } else if (const auto* counting = dyn_cast<clang::ForStmt>(given); counting && !counting->getConditionVariable()) {
        add(counting->getInit());
        if (!counted_loop(*counting)) loop(*counting, counting->getCond(), counting->getBody(), counting->getInc());
    } else if (const auto* repeating = dyn_cast<clang::WhileStmt>(given);
               repeating && !repeating->getConditionVariable()) {
        loop(*repeating, repeating->getCond(), repeating->getBody(), nullptr);
    } else if (const auto* trying = dyn_cast<clang::DoStmt>(given)) {
        loop(*trying, trying->getCond(), trying->getBody(), nullptr);
    } else if (llvm::isa<clang::ContinueStmt>(given)) {
        out_->insert(out_->end(), before_next_.begin(), before_next_.end());
        out_->push_back({Does::Continue, span});
    } else if (llvm::isa<clang::BreakStmt>(given)) {
        out_->push_back({Does::Break, span});
    } else {
        refuse(span, fmt::format("this statement ({}) is", given->getStmtClassName()));
    }
}

Statement Lowering::break_unless(const clang::Expr* condition) {
    const Span span = span_of(*condition);
    return {Does::If, span, {}, value(condition), {}, {}, {{Does::Break, span}}};
}

void Lowering::loop(const clang::Stmt& node, const clang::Expr* condition, const clang::Stmt* body,
                    const clang::Expr* step) {
    const Span span = span_of(node);
    Statement statement{
        Does::While,
        span,
        {},
        {.kind = Expression::Kind::Number, .span = span, .number = {.integer = 1}, .dtype = DType::Bool}};
    Block ending = block(step);
    if (condition) {
        const bool tests_last = llvm::isa<clang::DoStmt>(node);
        const llvm::SaveAndRestore inside(out_, tests_last ? &ending : &statement.body);
        Statement test = break_unless(condition);
        if (tests_last || !out_->empty())
            out_->push_back(std::move(test));
        else
            statement.value = std::move(test.value);
    }
    const llvm::SaveAndRestore next(before_next_, ending);
    llvm::append_range(statement.body, block(body));
    llvm::append_range(statement.body, ending);
    out_->push_back(std::move(statement));
}

// `for (int i = a; i < b; ++i)` becomes a range, if the body changes neither `i` nor `b`.
bool Lowering::counted_loop(const clang::ForStmt& node) {
    const auto* start = dyn_cast_or_null<clang::DeclStmt>(node.getInit());
    const auto* test = dyn_cast_or_null<clang::BinaryOperator>(node.getCond());
    const auto* step = dyn_cast_or_null<clang::UnaryOperator>(node.getInc());
    const auto* counter = start && start->isSingleDecl() ? dyn_cast<clang::VarDecl>(start->getSingleDecl()) : nullptr;
    if (!counter || !test || !step || !step->isIncrementOp() ||
        (test->getOpcode() != clang::BO_LT && test->getOpcode() != clang::BO_LE) ||
        !is_variable(test->getLHS(), counter) || !is_variable(step->getSubExpr(), counter) ||
        test->getRHS()->HasSideEffects(context_, false) || !test->getLHS()->getType()->isSignedIntegerType() ||
        context_.isPromotableIntegerType(counter->getType()))
        return false;
    const Span span = span_of(node);
    const Expression name = name_of(counter, span);
    Expression end = converted(value(test->getRHS()), context_.LongTy);
    if (test->getOpcode() == clang::BO_LE)
        end = word("add", span, {end, {.kind = Expression::Kind::Number, .span = span, .number = {.integer = 1}}});
    const llvm::SaveAndRestore next(before_next_, Block{});
    Block statements = block(node.getBody());
    std::set<std::string> changed = assigned_names(statements);
    if (!changed.insert(name.text).second || reads_any(end, changed)) return false;
    const Expression position{Expression::Kind::Name, span, name.text + " counted"};
    statements.insert(statements.begin(), {Does::Assign, span, {name}, converted(position, counter->getType())});
    out_->push_back({Does::For, span, {position}, word("range", span, {name, end}), {}, std::move(statements)});
    return true;
}

}  // namespace kiln::expr
