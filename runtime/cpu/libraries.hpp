#pragma once

// The routines of expr/graph/routines.hpp, on the CPU.

#include "runtime/device.hpp"

namespace kiln::runtime {

std::string blas_version();
void call_blas(NodeRef node, const Operands& operands, const Operands& results, int workers);
void sort_on_cpu(DType dtype, const Operand& keys, const Operands& results, int workers);
void transform_on_cpu(NodeRef node, const Operand& input, const Operand& output, int workers);

}  // namespace kiln::runtime
