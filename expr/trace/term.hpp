#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "expr/graph/graph.hpp"
#include "expr/syntax/ast.hpp"

namespace kiln::expr {

struct Closure;
struct Term;
using Terms = std::vector<Term>;

// What an expression stands for while a formula is traced. Only Array terms reach the graph.
struct Term {
    enum class Kind : std::uint8_t {
        None,
        Array,  // node; numbers too
        Text,
        Texts,  // A column of text; node holds the fingerprint of each.
        Tuple,
        List,  // Becomes an array as soon as it is used as one.
        Record,
        Sparse,    // A CSR matrix: a record of data, indices, indptr and shape.
        Function,  // closure, or the op or primitive called `text`. Any items are bound as its first arguments.
        DType,     // dtype. The text is "python" for int, float and bool, which make weak numbers.
        Slice,
        Range,
        Ellipsis,
        Unusable,  // A name with no one value here; `text` says why.
    };

    Term() = default;
    Term(NodeRef node) : kind(Kind::Array), node(node) {}  // NOLINT(google-explicit-constructor)
    Term(Kind kind, std::string text) : kind(kind), text(std::move(text)) {}
    Term(Kind kind, Terms items, std::vector<std::string> names = {});
    static Term texts(NodeRef fingerprints);
    static Term of(DType dtype, bool python = false);

    bool is(Kind other) const { return kind == other; }
    bool is_sequence() const { return is(Kind::Tuple) || is(Kind::List); }
    const Terms& items() const;
    // The names of a record's items.
    const std::vector<std::string>& names() const { return parts_->names; }
    const Term* field(std::string_view name) const;
    Term with_items(Terms replaced) const;
    // Adds items in place. False, and nothing is done, if another term shares them.
    bool extend(const Terms& more);
    // What a copy costs, in steps; and that with all that lies below it.
    std::size_t weight() const { return 1 + text.size() / 64; }
    std::size_t whole_weight() const { return weight() + (parts_ ? parts_->weight : 0); }

    Kind kind = Kind::None;
    DType dtype = DType::Bool;
    NodeRef node = nullptr;
    std::string text;
    std::shared_ptr<const Closure> closure;

private:
    struct Parts {
        Terms items;
        std::vector<std::string> names;
        // Of the whole tree below, so that tuples of tuples cannot grow without bound.
        std::size_t weight = 0;
        int depth = 1;
        // Of a record with many fields, by name.
        std::map<std::string_view, std::size_t> positions = {};

        void measure_from(std::size_t first);
    };
    int depth() const;
    friend bool same_term(const Term& a, const Term& b);

    std::shared_ptr<Parts> parts_;
};

using Variables = std::map<std::string, Term, std::less<>>;

struct Scope {
    Variables variables;
    const Scope* parent = nullptr;
    // Whether a function was defined in it, and so may need it after it has returned.
    bool is_captured = false;
};

struct Closure {
    std::shared_ptr<const Definition> definition;
    const Scope* scope;
    // A tuple with one for each parameter, evaluated where the function was defined.
    Term defaults;
};

struct Arguments {
    Terms positional = {};
    std::vector<std::pair<std::string, Term>> named = {};
    // From f(**record): only the names that f declares are bound.
    std::vector<std::pair<std::string, Term>> offered = {};
};

// 64 bits that stand for a text in kernels.
inline std::int64_t fingerprint(std::string_view text) { return std::int64_t(std::hash<std::string_view>()(text)); }

void check_items(std::size_t count);
bool same_term(const Term& a, const Term& b);
// Whether both are tuples or records with the same fields.
bool same_container(const Term& a, const Term& b);
// Whether they differ in nothing but their arrays.
bool same_form(const Term& a, const Term& b);
// The same tuples and records, with `change` applied to each array or list in them.
Term map_leaves(const Term& term, const std::function<Term(const Term&)>& change);
inline Term map_arrays(const Term& term, const std::function<NodeRef(const Term&)>& change) {
    return map_leaves(term, change);
}
void append_arrays(const Term& term, Nodes& nodes);
Nodes arrays_in(const Term& term);
// For messages: "a tuple of 2", "an array of shape (3,)".
std::string describe(const Term& term);
// As a user would write it, with scalars as the values they were traced with.
std::string spell(const Term& term);

}  // namespace kiln::expr
