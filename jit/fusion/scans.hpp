#pragma once

#include "jit/plan.hpp"

namespace kiln::jit {

// On a GPU, a scan down a few long columns becomes one down many short ones. Gives the new outputs.
Nodes cut_long_scans(expr::Graph& graph, const Nodes& outputs, const Target& target);

}  // namespace kiln::jit
