#pragma once

// Real products in AVX2's registers. OpenBLAS has kernels for small matrices only with AVX-512. Without it, each call
// copies both operands and clears the result first, which takes about as long as a small or thin product itself.

#include "runtime/product.hpp"

namespace kiln::runtime {

// Multiplies one pair of matrices on the calling thread.
using PanelProduct = void (*)(const Product& product, bool accumulates);

// Null for a complex dtype, and for a processor that lacks AVX2 or has AVX-512.
PanelProduct panel_product_for(DType dtype);

}  // namespace kiln::runtime
