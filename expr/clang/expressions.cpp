#include <llvm/Support/SaveAndRestore.h>

#include "expr/clang/lowering.hpp"
#include "expr/limits.hpp"
#include "expr/trace/vocabulary.hpp"

namespace kiln::expr {
namespace {

using Form = Expression::Kind;
using llvm::dyn_cast;

// The types that a pair or a tuple holds; none for any other type.
std::vector<clang::QualType> parts_of(clang::QualType type) {
    const auto* record = llvm::dyn_cast_or_null<clang::ClassTemplateSpecializationDecl>(type->getAsCXXRecordDecl());
    if (!record || (record->getName() != "pair" && record->getName() != "tuple")) return {};
    const auto arguments = record->getTemplateArgs().asArray();
    std::vector<clang::QualType> types;
    for (const auto& argument : record->getName() == "pair" ? arguments : arguments[0].getPackAsArray())
        types.push_back(argument.getAsType());
    return types;
}

Expression item(const Expression& tuple, std::int64_t position) {
    return {Form::Subscript,
            tuple.span,
            {},
            {tuple, {.kind = Form::Number, .span = tuple.span, .number = Scalar::of(position)}}};
}

template <class... Operands>
std::vector<Expression> listed(Operands... operands) {
    std::vector<Expression> all;
    (all.push_back(std::move(operands)), ...);
    return all;
}

}  // namespace

Expression Lowering::word(const std::string& name, const Span& span, std::vector<Expression> arguments) {
    arguments.insert(arguments.begin(), {Form::BuiltIn, span, name});
    return {Form::Call, span, {}, std::move(arguments)};
}

DType Lowering::dtype_of(clang::QualType type, const Span& span) const {
    if (type->isAnyPointerType() || type->isFunctionType()) refuse(span, "pointers are");
    if (type->isReferenceType()) refuse(span, "references that are not const are");
    if (type->isBooleanType()) return DType::Bool;
    if (type->isSpecificBuiltinType(clang::BuiltinType::Float)) return DType::F32;
    if (type->isSpecificBuiltinType(clang::BuiltinType::Double)) return DType::F64;
    if (!type->isIntegerType() || !type->isBuiltinType())
        refuse(span, fmt::format("the type '{}' is", type.getAsString()));
    return *dtype_named(fmt::format("{}int{}", type->isSignedIntegerType() ? "" : "u", context_.getTypeSize(type)));
}

Expression Lowering::converted(Expression value, clang::QualType type) const {
    const Span span = value.span;
    if (type->isReferenceType() && type->getPointeeType().isConstQualified()) type = type->getPointeeType();
    Expression tuple{Form::Tuple, span};
    for (const clang::QualType part : parts_of(type))
        tuple.children.push_back(converted(item(value, std::ssize(tuple.children)), part));
    if (!tuple.children.empty()) return tuple;
    return word(
        "astype", span,
        listed(std::move(value), Expression{Form::String, span, std::string(expr::name_of(dtype_of(type, span)))}));
}

Expression Lowering::constant(const clang::Expr* given) const {
    clang::Expr::EvalResult result;
    if (!given->EvaluateAsRValue(result, context_) || result.HasSideEffects ||
        (!result.Val.isInt() && !result.Val.isFloat()))
        return {};
    Expression number{
        .kind = Form::Number, .span = span_of(*given), .dtype = dtype_of(given->getType(), span_of(*given))};
    if (result.Val.isFloat())
        number.number.real = result.Val.getFloat().convertToDouble();
    else
        number.number.integer = result.Val.getInt().extend(65).trunc(64).getSExtValue();
    return converted(std::move(number), given->getType());
}

Expression Lowering::value(const clang::Expr* given) {
    given = given->IgnoreParens();
    const Span span = span_of(*given);
    const llvm::SaveAndRestore deeper(depth_, depth_ + 1);
    if (depth_ > max_nesting) fail_at(span, ErrorKind::Limit, "the formula is past the limit of nesting 200 deep");
    if (!given->getType()->isVoidType() && parts_of(given->getType()).empty()) dtype_of(given->getType(), span);

    if (const auto* node = dyn_cast<clang::FullExpr>(given)) return value(node->getSubExpr());
    if (const auto* node = dyn_cast<clang::MaterializeTemporaryExpr>(given)) return value(node->getSubExpr());
    if (const auto* node = dyn_cast<clang::CastExpr>(given)) {
        const bool converts = node->getType()->isArithmeticType() &&
                              !context_.hasSameUnqualifiedType(node->getType(), node->getSubExpr()->getType());
        return converts ? converted(value(node->getSubExpr()), node->getType()) : value(node->getSubExpr());
    }
    if (const auto* node = dyn_cast<clang::DeclRefExpr>(given); node && names_.contains(node->getDecl()))
        return name_of(node->getDecl(), span);
    if (const auto* node = dyn_cast<clang::UnaryOperator>(given)) return unary(*node);
    if (const auto* node = dyn_cast<clang::BinaryOperator>(given)) return binary(*node);
    if (const auto* node = dyn_cast<clang::ConditionalOperator>(given))
        return {Form::Conditional, span, {}, [&] {
                    auto all = listed(value(node->getCond()));
                    all.push_back(lazily(node->getTrueExpr()));
                    all.push_back(lazily(node->getFalseExpr()));
                    return all;
                }()};
    if (const auto* node = dyn_cast<clang::CXXConstructExpr>(given))
        return several(*node, {node->getArgs(), node->getNumArgs()});
    if (const auto* node = dyn_cast<clang::InitListExpr>(given); node && node->getNumInits() == 1)
        return value(node->getInit(0));
    if (const auto* node = dyn_cast<clang::MemberExpr>(given))
        return item(value(node->getBase()), node->getMemberDecl()->getName() == "second");
    if (Expression number = constant(given); number.kind != Form::Missing) return number;
    if (const auto* node = dyn_cast<clang::CallExpr>(given)) return call(*node);
    refuse(span, fmt::format("this expression ({}) is", given->getStmtClassName()));
}

// A part that is evaluated for some elements only.
Expression Lowering::lazily(const clang::Expr* given) {
    Block effects;
    const llvm::SaveAndRestore aside(out_, &effects);
    Expression result = value(given);
    if (!effects.empty()) refuse(span_of(*given), "an assignment inside '?:', '&&' or '||' is");
    return result;
}

Expression Lowering::variable(const clang::Expr* given) {
    Expression target = value(given);
    if (target.kind != Form::Name) refuse(target.span, "assigning to anything but a variable is");
    return target;
}

Expression Lowering::assign(Expression target, Expression value) {
    out_->push_back({Statement::Kind::Assign, target.span, {target}, std::move(value)});
    return target;
}

Expression Lowering::kept(Expression value) {
    Expression name{Form::Name, value.span, fmt::format("value {}", ++temporaries_)};
    return assign(std::move(name), std::move(value));
}

Expression Lowering::unary(const clang::UnaryOperator& node) {
    const Span span = span_of(node);
    if (node.isIncrementDecrementOp()) {
        const Expression target = variable(node.getSubExpr()), before = node.isPostfix() ? kept(target) : target;
        const Expression one{.kind = Form::Number, .span = span, .number = {.integer = 1}};
        assign(target, word(node.isIncrementOp() ? "add" : "subtract", span, {target, one}));
        return before;
    }
    Expression operand = value(node.getSubExpr());
    switch (node.getOpcode()) {
    case clang::UO_Plus: return operand;
    case clang::UO_Minus: return word("negative", span, listed(std::move(operand)));
    case clang::UO_Not:
    case clang::UO_LNot: return word("invert", span, listed(std::move(operand)));
    default: refuse(span, "this operator is");
    }
}

// `type` is that of the left operand, after C++'s conversions.
Expression Lowering::arithmetic(clang::BinaryOperatorKind kind, clang::QualType type, Expression left, Expression right,
                                const Span& span) const {
    static const std::map<std::string_view, const char*> words{
        {"+", "add"},        {"-", "subtract"},       {"*", "multiply"},     {"/", "divide"},
        {"%", "fmod"},       {"<<", "left_shift"},    {">>", "right_shift"}, {"&", "bitwise_and"},
        {"|", "bitwise_or"}, {"^", "bitwise_xor"},    {"<", "less"},         {"<=", "less_equal"},
        {">", "greater"},    {">=", "greater_equal"}, {"==", "equal"},       {"!=", "not_equal"}};
    const auto found = words.find(clang::BinaryOperator::getOpcodeStr(kind));
    if (found == words.end()) refuse(span, "this operator is");
    if (clang::BinaryOperator::isShiftOp(kind)) right = converted(std::move(right), type);
    return word(kind == clang::BO_Div && type->isIntegerType() ? "_cpp_quotient" : found->second, span,
                listed(std::move(left), std::move(right)));
}

Expression Lowering::binary(const clang::BinaryOperator& node) {
    const Span span = span_of(node);
    if (node.isAssignmentOp()) {
        Expression right = value(node.getRHS());
        const Expression target = variable(node.getLHS());
        if (const auto* compound = dyn_cast<clang::CompoundAssignOperator>(&node)) {
            const clang::QualType type = compound->getComputationLHSType();
            right = converted(arithmetic(clang::BinaryOperator::getOpForCompoundAssignment(node.getOpcode()), type,
                                         converted(target, type), std::move(right), span),
                              node.getType());
        }
        return assign(target, std::move(right));
    }
    Expression left = value(node.getLHS());
    if (node.isCommaOp()) return value(node.getRHS());
    if (node.isLogicalOp())
        return {Form::Logical, span, node.getOpcode() == clang::BO_LAnd ? "and" : "or",
                listed(std::move(left), lazily(node.getRHS()))};
    return arithmetic(node.getOpcode(), node.getLHS()->getType(), std::move(left), value(node.getRHS()), span);
}

// A pair or a tuple, from its items or from another.
Expression Lowering::several(const clang::Expr& node, llvm::ArrayRef<const clang::Expr*> items) {
    if (items.size() == 1 && parts_of(items[0]->getType()).size() == parts_of(node.getType()).size())
        return converted(value(items[0]), node.getType());
    Expression tuple{Form::Tuple, span_of(node)};
    const bool has_effects =
        llvm::any_of(items, [this](const clang::Expr* each) { return each->HasSideEffects(context_, false); });
    for (const clang::Expr* each : items) tuple.children.push_back(has_effects ? kept(value(each)) : value(each));
    return tuple;
}

Expression Lowering::call(const clang::CallExpr& node) {
    const Span span = span_of(node);
    const clang::FunctionDecl* callee = node.getDirectCallee();
    if (callee && callee->getOverloadedOperator() == clang::OO_Equal) {
        Expression right = value(node.getArg(1));
        return assign(variable(node.getArg(0)), std::move(right));
    }
    if (!callee || !callee->isInStdNamespace() || !callee->getIdentifier()) refuse(span, "this call is");
    std::string name = callee->getName().str();
    if (name.starts_with("make_")) return several(node, {node.getArgs(), node.getNumArgs()});
    if (!callee->isTemplateInstantiation()) name.pop_back();
    // Those that give a bool or an integer for a float take their argument as it is.
    const bool keeps_types = node.getType()->isIntegerType() && name != "abs";
    std::vector<Expression> arguments;
    for (const clang::Expr* argument : node.arguments()) {
        dtype_of(argument->getType(), span_of(*argument));
        arguments.push_back(keeps_types ? value(argument) : converted(value(argument), node.getType()));
    }
    return converted(word(library_definition("_cpp_" + name) ? "_cpp_" + name : name, span, std::move(arguments)),
                     node.getType());
}

}  // namespace kiln::expr
