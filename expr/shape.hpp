#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kiln::expr {

using Shape = std::vector<std::int64_t>;

std::int64_t element_count(const Shape& shape);
// Refuses negative extents, and shapes past the limits on dimensions and elements.
void check_shape(const Shape& shape);
Shape dense_strides(const Shape& shape);
std::optional<Shape> try_broadcast(const Shape& a, const Shape& b);
Shape broadcast(const Shape& a, const Shape& b);
// Counts a negative axis from the end, and refuses one out of range.
int checked_axis(std::int64_t axis, std::size_t rank);
std::string describe(const Shape& shape);

// Steps `index` through `shape` in row-major order; false once it has wrapped round to all zeros.
bool advance(Shape& index, const Shape& shape);
std::int64_t offset_of(const Shape& index, const Shape& strides);

inline std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
inline std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

}  // namespace kiln::expr
