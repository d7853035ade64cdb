#pragma once

// Kernels written by hand, as functions of the language. docs/kernels.md describes the declaration.

#include "expr/syntax/ast.hpp"

namespace kiln::expr {

struct KernelDeclaration {
    struct Port {
        std::string name;
        // T, T[n, 3] or, for a slot, T(T, int32).
        Expression type;
        bool zeroed = false;
    };
    struct Code {
        std::string entry, source;
        Expression grid, block, shared, when;
        bool starts_early = false;
        // Matrices among the arguments, each with the shape of its tiles.
        std::vector<Port> tiles = {};
    };

    std::string name;
    Span span;
    std::vector<Port> arguments = {}, results = {};
    // Sizes that are compiled in.
    std::vector<std::string> constants = {};
    std::optional<Code> cuda = {}, cpu = {};
};

// Refuses a declaration that no call could satisfy. `definition` gives the function that serves the calls that the
// kernel does not, and may be Missing.
Expression kernel_function(KernelDeclaration declaration, Expression definition);

}  // namespace kiln::expr
