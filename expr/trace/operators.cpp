// Python's operators, on every kind of term.

#include <algorithm>

#include "expr/limits.hpp"
#include "expr/trace/tracer.hpp"

namespace kiln::expr {
namespace {

using Is = Term::Kind;

Op op_of(std::string_view symbol) {
    static const std::map<std::string_view, Op> ops{
        {"+", Op::Add},          {"-", Op::Subtract},   {"*", Op::Multiply},   {"/", Op::Divide},
        {"//", Op::FloorDivide}, {"%", Op::Remainder},  {"**", Op::Power},     {"&", Op::And},
        {"|", Op::Or},           {"^", Op::Xor},        {"<<", Op::ShiftLeft}, {">>", Op::ShiftRight},
        {"<", Op::Less},         {"<=", Op::LessEqual}, {">", Op::Greater},    {">=", Op::GreaterEqual},
        {"==", Op::Equal},       {"!=", Op::NotEqual}};
    return ops.at(symbol);
}

bool is_numeric(const Term& term) { return term.is(Is::Array) || term.is_sequence(); }
bool is_count(const Term& term) { return term.is(Is::Array) && term.node->weak && !is_inexact(term.node->dtype); }

// Whether it is a loop's count, or that moved and scaled by numbers that are not negative.
bool counts_upwards(NodeRef node) {
    if (node->op == Op::Add || node->op == Op::Multiply) return std::ranges::all_of(node->inputs, counts_upwards);
    return node->op == Op::Counter || (node->origin <= Origin::Plan && node->value.integer >= 0);
}

// Whether an op can take Python's integers past 64 bits within a few dozen iterations of a loop.
bool grows_quickly(Op op, NodeRef a, NodeRef b) {
    const auto is_carried = [](NodeRef node) { return node->op == Op::Carried; };
    if (op == Op::Add) return is_carried(a) && is_carried(b);
    if (op == Op::Multiply) return is_carried(a) || is_carried(b);
    return (op == Op::Power || op == Op::ShiftLeft) && (is_carried(a) || !b->on_host());
}

}  // namespace

Term Tracer::unary(std::string_view symbol, const Term& operand) {
    if (symbol == "not") return negate(graph_, truth_of(operand));
    if (symbol == "+") return as_array(operand);
    return apply(graph_, symbol == "-" ? Op::Negative : Op::Invert, {as_array(operand)});
}

Term Tracer::binary(std::string_view symbol, const Term& left, const Term& right) {
    if (symbol == "@") return call_built_in("matmul", {left, right});
    if (symbol == "+" && left.is(Is::Tuple) && right.is(Is::Tuple)) {
        Terms items = unpack(left);
        append(items, right.items());
        return {Is::Tuple, std::move(items)};
    }
    if (symbol == "+" && left.is(Is::Text) && right.is(Is::Text)) {
        if (left.text.size() + right.text.size() > max_text_bytes)
            fail(ErrorKind::Limit, "text that is joined can have at most {} bytes", max_text_bytes);
        return {Is::Text, left.text + right.text};
    }
    if (symbol == "*" && is_count(left) && right.is(Is::Tuple)) return binary(symbol, right, left);
    if (symbol == "*" && left.is(Is::Tuple) && is_count(right)) {
        const std::int64_t times = as_integer(right);
        if (times > std::int64_t{max_arguments}) fail(ErrorKind::Limit, "a tuple can be repeated at most 256 times");
        Terms items;
        for (std::int64_t i = 0; i < times; ++i) append(items, left.items());
        return {Is::Tuple, std::move(items)};
    }
    return call_op(op_of(symbol), {left, right});
}

NodeRef Tracer::compare(std::string_view symbol, const Term& left, const Term& right) {
    const bool negated = symbol == "is not" || symbol == "!=";
    if (symbol.starts_with("is")) {
        if (!left.is(Is::None) && !right.is(Is::None))
            fail(ErrorKind::Syntax, "'is' compares only with None; use '=='");
        return truth(graph_, (left.kind == right.kind) != negated);
    }
    if (symbol.ends_with("in")) {
        if (!right.is(Is::Record) && !right.is_sequence())
            fail(ErrorKind::Type, "'in' looks in a tuple, a list or a record, not in {}", describe(right));
        NodeRef found = truth(graph_, right.is(Is::Record) && left.is(Is::Text) && right.field(left.text));
        for (const Term& item : right.is(Is::Record) ? Terms{} : right.items())
            found = either(graph_, found, compare("==", left, item));
        return symbol == "in" ? found : negate(graph_, found);
    }
    if ((symbol == "==" || negated) && (left.is(Is::Texts) || right.is(Is::Texts))) {
        const auto fingerprints = [this](const Term& side) {
            if (!side.is(Is::Text) && !side.is(Is::Texts))
                fail(ErrorKind::Type, "a column of text cannot be compared with {}", describe(side));
            return side.is(Is::Text) ? literal(graph_, fingerprint(side.text)) : side.node;
        };
        return apply(graph_, op_of(symbol), {fingerprints(left), fingerprints(right)});
    }
    if (symbol == "==" || negated) {
        if (left.is(Is::Tuple) && right.is(Is::Tuple)) {
            NodeRef equal = truth(graph_, left.items().size() == right.items().size());
            for (std::size_t i = 0; i < left.items().size() && !is_literal(equal, 0); ++i)
                equal = both(graph_, equal, compare("==", left.items()[i], right.items()[i]));
            return negated ? negate(graph_, equal) : equal;
        }
        if (!is_numeric(left) || !is_numeric(right)) {
            graph_.spend((left.whole_weight() + right.whole_weight()) / 4);
            const bool dtypes = left.is(Is::DType) || right.is(Is::DType);
            return truth(graph_, (dtypes ? spell(left) == spell(right) : same_term(left, right)) != negated);
        }
    }
    return call_op(op_of(symbol), {left, right}).node;
}

NodeRef Tracer::power(NodeRef base, NodeRef exponent) {
    if (is_inexact(common_dtype({base, exponent})) || is_unsigned(exponent->dtype) || counts_upwards(exponent))
        return apply(graph_, Op::Power, {base, exponent});
    const NodeRef negative = apply(graph_, Op::Less, {exponent, literal(graph_, std::int64_t{0})});
    // Python makes 2 ** -1 a float; NumPy refuses it.
    if (base->weak && exponent->weak && negative->on_host() && known(negative).integer)
        return apply(graph_, Op::Power, {cast(graph_, base, DType::F64, true), exponent});
    return check(apply(graph_, Op::Power, {base, exponent}), negative, ErrorKind::Value,
                 "an integer cannot be raised to the negative power {}; make the base a float", {exponent});
}

// The graph refuses the overflows that the host can see. Under a per-element condition a check would make an array.
NodeRef Tracer::unless_overflowing(NodeRef result, Op op, NodeRef a, NodeRef b) {
    const bool is_in_library = frame_ && frame_->closure->definition->span.source->built_in;
    if (!result->weak || result->dtype != DType::I64 || !grows_quickly(op, a, b) || mask_->rank() > 0 || is_in_library)
        return result;
    a = cast(graph_, a, DType::F64);
    b = cast(graph_, b, DType::F64);
    const NodeRef estimate = op == Op::ShiftLeft ? apply(graph_, Op::Multiply, {a, apply(graph_, Op::Exp2, {b})})
                                                 : apply(graph_, op, {a, b});
    return check(result, compare(">=", call_built_in("abs", {estimate}), literal(graph_, 0x1p63)), ErrorKind::Value,
                 "the integer result does not fit int64; write one operand as a float");
}

NodeRef Tracer::truth_of(const Term& term) {
    if (term.is(Is::Array) || (term.is(Is::List) && !term.items().empty())) return as_bool(graph_, as_array(term));
    if (term.is(Is::Text)) return truth(graph_, !term.text.empty());
    if (term.is_sequence() || term.is(Is::Record)) return truth(graph_, !term.items().empty());
    return truth(graph_, !term.is(Is::None));
}

}  // namespace kiln::expr
