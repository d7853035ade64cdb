#pragma once

#include "expr/cpp/front_end.hpp"

namespace kiln::expr {

// Parses an expression, a lambda, or a file of defs and constants. A lambda that ends the text becomes the program's
// last function, under the name "lambda".
std::shared_ptr<const Program> parse(Source source, FindCppFrontEnd find_cpp = nullptr);

}  // namespace kiln::expr
