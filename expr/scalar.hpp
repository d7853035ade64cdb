#pragma once

#include <cstdint>
#include <string>

#include "expr/dtype.hpp"
#include "expr/ops.hpp"

namespace kiln::expr {

// One number of a dtype that is kept elsewhere. Bools and integers use `integer` (uint64 by its bits).
struct Scalar {
    std::int64_t integer = 0;
    double real = 0;
    double imag = 0;

    static Scalar of(std::int64_t value) { return {.integer = value}; }
    static Scalar of(double value) { return {.real = value}; }
};

// Compares bits, so that NaN equals itself and 0.0 differs from -0.0.
bool identical(const Scalar& a, const Scalar& b);

Scalar load(DType dtype, const void* address);
void store(DType dtype, Scalar value, void* address);
Scalar convert(Scalar value, DType from, DType to);
// Evaluates a row of the op table on operands of `dtype`.
Scalar evaluate(Op op, DType dtype, Scalar first, Scalar second = {});
// What a reduction starts from.
Scalar identity_of(Reduction reduction, DType dtype);
std::string describe(Scalar value, DType dtype);

}  // namespace kiln::expr
