#pragma once

// C++ lambdas. Clang, in the LLVM part, turns one into the statements that a Python def would have been.

#include "expr/syntax/ast.hpp"

namespace kiln::expr {

// `lambda` spans the text from its first bracket to its last brace.
struct CppFrontEnd {
    std::vector<Parameter> (*parameters)(const Span& lambda);
    // The body, for arguments of these types.
    Block (*lower)(const Span& lambda, const std::vector<DType>& arguments);
};
// Called only for a formula that has a C++ lambda.
using FindCppFrontEnd = const CppFrontEnd& (*)();

// The length of the C++ lambda at `begin`, or 0 if none starts there. Refuses, by name, what Clang need not even see.
std::size_t scan_cpp_lambda(const std::shared_ptr<const Source>& source, std::size_t begin);
Definition define_cpp_lambda(const Span& lambda, const CppFrontEnd& front_end);

}  // namespace kiln::expr
