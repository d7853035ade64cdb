#pragma once

#include "expr/trace/term.hpp"

namespace kiln::expr {

// Reads einsum's subscripts for operands of the given ranks. Gives a tuple of integer labels for each operand, and
// last for the result; the axes under "..." get labels of their own.
Term einsum_labels(Graph& graph, std::string subscripts, const Shape& ranks);

}  // namespace kiln::expr
