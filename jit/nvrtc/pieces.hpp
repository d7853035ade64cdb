#pragma once

// The PTX of single statements. NVRTC compiles each once, and every later kernel that has it reuses that.

#include <functional>

#include "jit/bounded_map.hpp"
#include "jit/cache.hpp"
#include "jit/nvrtc/statements.hpp"

namespace kiln::jit {

struct Piece {
    // What must come before it in a module: the module's first lines, and any tables and functions that it uses.
    std::vector<std::string> declarations;
    // A block that names `kiln_param_N`, `kiln_operand_N` and `kiln_result`.
    std::string block;
};

class Pieces {
public:
    // From CUDA C++ to PTX.
    using Translate = std::function<std::string(const std::string&)>;

    Pieces(const std::string& identity, Translate translate);

    // One for each statement.
    std::vector<Piece> of(const StraightKernel& kernel, const DiskCache& disk) const;

private:
    std::optional<std::string> find(const std::string& key, const DiskCache& disk) const;

    std::string identity_;
    Translate translate_;
    mutable BoundedMap<std::optional<std::string>> in_memory_{2048};
};

}  // namespace kiln::jit
