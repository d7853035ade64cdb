#pragma once

// NVRTC takes 20 ms over even an empty kernel. A kernel whose pieces it has seen needs only the assembler.

#include "jit/nvrtc/pieces.hpp"

namespace kiln::jit {

// The kernel's PTX.
std::string stitch(const StraightKernel& kernel, const std::vector<Piece>& pieces);

}  // namespace kiln::jit
