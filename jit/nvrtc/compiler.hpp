#pragma once

#include "jit/compiler.hpp"

namespace kiln::jit {

// `architecture` is a compute capability such as 90. Needs no GPU and no driver.
std::unique_ptr<Compiler> make_nvrtc_compiler(int architecture);

}  // namespace kiln::jit
