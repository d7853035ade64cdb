#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "expr/error.hpp"
#include "expr/scalar.hpp"

namespace kiln::expr {

struct Definition;

struct Expression {
    enum class Kind : std::uint8_t {
        Missing,  // An omitted part of a slice, a parameter's absent default, a bare return's value.
        Number,   // Also True and False.
        String,   // text
        None,
        Ellipsis,
        Name,       // text
        BuiltIn,    // text, a word of the standard library that no definition can hide
        Attribute,  // children[0].text
        Subscript,  // children[0][children[1]]
        Slice,      // children: start, stop, step
        Call,       // children: the callee, then the arguments
        Labelled,   // An argument or a field: text=children[0]. The text of a spread is "*" or "**".
        Tuple,
        List,
        Record,       // children are Labelled
        Unary,        // text is the operator
        Operator,     // One link of a Chain or a Comparison: text is the operator, children[0] its right side.
        Chain,        // children: the first operand, then Operators to apply from left to right
        Comparison,   // Laid out like a Chain.
        Logical,      // text is "and" or "or"
        Conditional,  // children: condition, chosen, otherwise
        Lambda,       // definition
    };

    Kind kind = Kind::Missing;
    Span span = {};
    std::string text = {};
    std::vector<Expression> children = {};
    Scalar number = {};
    DType dtype = DType::I64;
    std::shared_ptr<const Definition> definition = {};
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
    enum class Kind : std::uint8_t {
        Evaluate,  // value
        Assign,    // targets = value. A def is a Lambda assigned to its name.
        Augment,   // targets[0] text= value
        If,        // value, body, otherwise
        For,       // for targets[0] in value: body
        While,     // value, body
        Break,
        Continue,
        Return,  // value
        Step,    // Assign, for a step of a pipeline: its draws depend on `text` and on nothing before it.
    };

    Kind kind;
    Span span;
    std::vector<Expression> targets = {};
    Expression value = {};
    std::string text = {};
    Block body = {};
    Block otherwise = {};
};

struct Parameter {
    std::string name;
    Expression fallback = {};
    // *name
    bool variadic = false;
    bool keyword_only = false;
};

class Tracer;
struct Term;

// The body of a function that is not written in Python's syntax.
class NativeBody {
public:
    NativeBody() = default;
    NativeBody(const NativeBody&) = delete;
    virtual ~NativeBody() = default;

    // There is an argument for each of the definition's parameters.
    virtual Term call(Tracer& tracer, const Definition& definition, const std::vector<Term>& arguments) const = 0;
};

struct Definition {
    std::string name;
    Span span;
    std::vector<Parameter> parameters = {};
    Block body = {};
    std::shared_ptr<const NativeBody> native = {};
};

struct FreeName;

// What `free_names` has found. A copy of a program may be changed, so it starts afresh.
struct FreeNameMemo {
    FreeNameMemo() = default;
    FreeNameMemo(const FreeNameMemo& /*unused*/) {}
    FreeNameMemo& operator=(const FreeNameMemo& /*unused*/) { return *this; }

    std::once_flag found;
    std::shared_ptr<const std::vector<FreeName>> names;
};

struct Program {
    std::shared_ptr<const Source> source;
    // Definitions and constants.
    Block statements = {};
    // The expression that ends the text, if one does.
    Expression result = {};
    // The names of the top-level functions, in order.
    std::vector<std::string> functions = {};
    mutable FreeNameMemo memo = {};
};

}  // namespace kiln::expr
