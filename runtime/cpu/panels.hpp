#pragma once

// Real products in x86's vector registers. OpenBLAS copies both operands and clears the result first, which takes about
// as long as a small or thin product itself. With AVX-512 it has kernels that copy nothing, but they are up to three
// times slower in some orders of the operands than in others.

#include "runtime/product.hpp"

namespace kiln::runtime {

// Multiplies one pair of matrices on the calling thread.
using PanelProduct = void (*)(const Product& product, bool accumulates);

bool has_avx512();
// The one with the widest vectors that the processor has. Null for a complex dtype, and without AVX2.
PanelProduct panel_product_for(DType dtype, int most_vector_bytes = 64);

}  // namespace kiln::runtime
