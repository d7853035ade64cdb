#pragma once

#include "runtime/calls/executable.hpp"

namespace kiln::runtime {

// The record of kiln_explain.
Value explain(const std::vector<std::unique_ptr<Executable>>& plans, std::string device);

}  // namespace kiln::runtime
