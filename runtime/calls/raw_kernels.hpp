#pragma once

// Raw kernels, from their declarations in YAML.

#include "runtime/files/files.hpp"
#include "runtime/files/yaml.hpp"

namespace kiln::runtime {

// Sources in files are relative to `folder`.
Value read_kernel(const std::string& name, const Yaml& declaration, const fs::path& folder);
// Makes the kernel the tuned form of the program's function of that name, wherever the program calls it.
void tune(expr::Program& program, const std::string& name, const Yaml& declaration, const fs::path& folder);

}  // namespace kiln::runtime
