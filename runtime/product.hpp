#pragma once

#include <functional>

#include "runtime/device.hpp"

namespace kiln::runtime {

// A MatMul as column-major BLAS sees it. A row-major c = a b is the column-major c' = b' a', so `first` is b.
struct Product {
    struct Matrix {
        char* data;
        bool transposed;
        std::int64_t leading;
        // Between the matrices of a batch, in elements.
        std::int64_t stride;

        // From one row to the next, and from one column to the next.
        std::pair<std::int64_t, std::int64_t> steps() const {
            return {transposed ? leading : 1, transposed ? 1 : leading};
        }
    };

    Matrix first, second, result;
    std::int64_t m, n, k;
    std::int64_t batch;
};

// Calls `multiply` for each run of matrices that lie evenly apart.
void for_each_product(DType dtype, const Operands& operands, const Operand& result,
                      const std::function<void(const Product&)>& multiply);

// The matrices of a dense batch whose last two axes are swapped, as the factorisations take them.
struct Matrices {
    Matrices(const Operand& operand, int element_bytes);

    void* operator[](std::int64_t which) const { return data + which * bytes; }

    char* data;
    int rows, columns;
    std::int64_t count = 1;
    std::int64_t bytes;
};

// BLAS's letter for a dtype, in lower case.
inline char blas_letter(DType dtype) {
    return dtype == DType::F32 ? 's' : dtype == DType::F64 ? 'd' : dtype == DType::C64 ? 'c' : 'z';
}
// Refuses a size that a library's 32-bit integers cannot hold.
int library_size(std::int64_t size);
// A real number in the bytes of `dtype`.
Slot number_as(DType dtype, double value);

}  // namespace kiln::runtime
