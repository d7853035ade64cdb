#pragma once

// The built-in words: the op table, the dtypes, and the standard library in expr/library.

#include <optional>

#include "expr/syntax/ast.hpp"

namespace kiln::expr {

// The right side of the standard library's definition of `name`, or null.
const Expression* library_definition(std::string_view name);
// Of the library's function that gives the partial derivatives of a row of the op table.
std::string partials_name(Op op);
bool is_built_in(std::string_view name);
// Every built-in word that users can write.
std::vector<std::string> built_in_names();
// The word that an array's method stands for.
std::optional<std::string> method_named(std::string_view name);
std::vector<std::string> method_names();

// A built-in word behind prefixes such as "np.linalg.", and how many parts of the path it takes.
struct QualifiedName {
    std::string word;
    // The word again, unless library/prefixed.kiln gives it another meaning behind these prefixes.
    std::string meaning;
    std::size_t length;
};
// Nothing if the path does not start with a prefix; the word need not exist.
std::optional<QualifiedName> qualified_name(const std::vector<std::string>& path);

}  // namespace kiln::expr
