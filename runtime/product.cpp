#include "runtime/product.hpp"

#include <limits>

namespace kiln::runtime {

int library_size(std::int64_t size) {
    if (size > std::numeric_limits<int>::max())
        fail(ErrorKind::Limit, "an axis of {} elements is past the numerical libraries' limit of 2,147,483,647", size);
    return int(size);
}

Slot number_as(DType dtype, double value) {
    Slot slot{};
    expr::store(dtype, expr::Scalar::of(value), &slot);
    return slot;
}

void for_each_product(DType dtype, const Operands& operands, const Operand& result,
                      const std::function<void(const Product&)>& multiply) {
    const std::size_t row = result.shape.size() - 2, column = row + 1;
    const Operand &a = operands[0], &b = operands[1];

    // The last batch axes run together for as long as they are evenly spaced in both operands.
    std::size_t outer = row, innermost = row;
    std::int64_t batch = 1;
    for (; outer > 0; --outer) {
        if (result.shape[outer - 1] == 1) continue;
        if (batch == 1) innermost = outer - 1;
        const auto even = [&](const Operand& x) { return x.strides[outer - 1] == x.strides[innermost] * batch; };
        if (!even(a) || !even(b)) break;
        batch *= result.shape[outer - 1];
    }
    const Shape outer_shape(result.shape.begin(), result.shape.begin() + std::ptrdiff_t(outer));
    Shape index(outer);
    const auto matrix = [&](const Operand& x, DType own) -> Product::Matrix {
        const bool by_rows = x.strides[column] == 1 && x.strides[row] >= x.shape[column];
        return {static_cast<char*>(x.data) + expr::offset_of(index, x.strides) * size_of(own), !by_rows,
                x.strides[by_rows ? row : column], batch == 1 ? 0 : x.strides[innermost]};
    };
    do {
        multiply({matrix(b, dtype), matrix(a, dtype), matrix(result, computed_as(dtype)),
                  library_size(result.shape[column]), library_size(result.shape[row]), library_size(a.shape[column]),
                  batch});
    } while (expr::advance(index, outer_shape));
}

Matrices::Matrices(const Operand& operand, int element_bytes) : data(static_cast<char*>(operand.data)) {
    const Shape& shape = operand.shape;
    rows = library_size(shape.back());
    columns = library_size(shape[shape.size() - 2]);
    for (std::size_t axis = 0; axis + 2 < shape.size(); ++axis) count *= shape[axis];
    bytes = std::int64_t{rows} * columns * element_bytes;
}

}  // namespace kiln::runtime
