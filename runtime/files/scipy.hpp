#pragma once

// The members of SciPy's sparse .npz.

#include "runtime/value.hpp"

namespace kiln::runtime {

bool is_scipy_matrix(const Value& members);
// As CSR.
Value from_scipy(const Value& members);
Fields to_scipy(const Value& matrix);

}  // namespace kiln::runtime
