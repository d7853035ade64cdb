#pragma once

#include <set>
#include <span>

#include "expr/syntax/ast.hpp"

namespace kiln::expr {

// A name that a program reads and does not bind, with the attributes that follow it: {"np", "linalg", "solve"}.
struct FreeName {
    std::vector<std::string> path;
    Span span;
    // The names bound where it is read, for suggestions.
    std::shared_ptr<const std::set<std::string>> nearby;
};

// The first use of each. A program must not change once it has been asked.
std::vector<FreeName> free_names(const Program& program);
// The names that a block assigns, in nested blocks too but not in nested functions.
std::set<std::string> assigned_names(std::span<const Statement> block);
// {"a", "b", "c"} for a.b.c, and nothing for an expression of another form.
std::vector<std::string> dotted_path(const Expression& expression);

}  // namespace kiln::expr
