#pragma once

// A kernel with no loops, as a list of statements that can be compiled apart.

#include <optional>
#include <string>
#include <vector>

namespace kiln::jit {

struct Variable {
    std::string name;
    int bytes;
};

struct Statement {
    // A function's parameters and body. It names no value of the kernel and few numbers, so many kernels share it.
    std::string piece;
    // What its parameters and its operands stand for: the kernel's parameters, and registers or numbers' bits.
    std::vector<std::string> parameters, operands;
    std::optional<Variable> result;
};

struct StraightKernel {
    // The constants that come before the prelude, and all that comes before the kernel.
    std::string settings, head;
    int block;
    std::vector<Variable> parameters;
    std::vector<Statement> statements;
};

// Nothing, unless the emitter has allowed stitching, and every value fits a register.
std::optional<StraightKernel> read_straight_kernel(const std::string& source);

}  // namespace kiln::jit
