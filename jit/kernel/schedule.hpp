#pragma once

#include "jit/fusion/group.hpp"
#include "jit/kernel/ir.hpp"

namespace kiln::jit {

// The threads of a GPU's block, unless the work or the caller asks for another number.
inline constexpr int usual_block = 128;

struct Scheduled {
    Ir ir;
    // All but its kernel and its arguments.
    Launch launch;
};

Scheduled schedule_kernel(const Group& group, Storage& storage);

}  // namespace kiln::jit
