#pragma once

#include <array>
#include <string>
#include <vector>

#include "expr/dtype.hpp"

namespace kiln::expr {

struct Node;

// One call of a raw kernel, typed. Its node's inputs are the arguments and then the sizes.
struct RawLaunch {
    // A user's function, traced on scalar Lanes whose second attr is their position.
    struct Slot {
        std::string name;
        std::vector<DType> parameters;
        const Node* result;
    };

    // A matrix that the GPU's copy engine is to read a tile at a time.
    struct Tiling {
        // Its position among the node's inputs.
        std::size_t input;
        std::int64_t rows, columns, tile_rows, tile_columns;
    };

    std::string name, entry, source;
    // Names that the source may use.
    std::vector<std::pair<std::string, DType>> types = {};
    std::vector<std::pair<std::string, std::int64_t>> constants = {};
    std::vector<Slot> slots = {};
    // For each argument, whether it is a number; for each result, whether it starts as zeros.
    std::vector<bool> by_value = {}, zeroed = {};
    // On a CPU the first of each is the units of work, and how many of them make a task.
    std::array<std::int64_t, 3> grid{1, 1, 1}, block{1, 1, 1};
    std::int64_t shared_bytes = 0;
    bool starts_early = false;
    std::vector<Tiling> tilings = {};
};

}  // namespace kiln::expr
