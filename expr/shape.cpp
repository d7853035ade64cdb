#include "expr/shape.hpp"

#include <algorithm>
#include <numeric>

#include "expr/error.hpp"
#include "expr/limits.hpp"

namespace kiln::expr {

std::int64_t element_count(const Shape& shape) {
    return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

void check_shape(const Shape& shape) {
    if (shape.size() > max_dimensions)
        fail(ErrorKind::Limit, "an array has {} dimensions; the limit is {}", shape.size(), max_dimensions);
    std::int64_t count = 1;
    for (const std::int64_t extent : shape) {
        if (extent < 0) fail(ErrorKind::Value, "shape {} has a negative size", describe(shape));
        if (__builtin_mul_overflow(count, std::max<std::int64_t>(extent, 1), &count) || count > max_elements)
            fail(ErrorKind::Limit, "shape {} is past the limit of 2**56 elements", describe(shape));
    }
}

Shape dense_strides(const Shape& shape) {
    Shape strides(shape.size());
    std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), std::int64_t{1}, std::multiplies());
    return strides;
}

std::optional<Shape> try_broadcast(const Shape& a, const Shape& b) {
    if (a.size() < b.size()) return try_broadcast(b, a);
    Shape result = a;
    auto extent = result.rbegin();
    for (auto other = b.rbegin(); other != b.rend(); ++other, ++extent) {
        if (*extent == 1) *extent = *other;
        if (*other != 1 && *other != *extent) return std::nullopt;
    }
    return result;
}

Shape broadcast(const Shape& a, const Shape& b) {
    std::optional<Shape> result = try_broadcast(a, b);
    if (!result) fail(ErrorKind::Value, "shapes {} and {} do not broadcast", describe(a), describe(b));
    return *std::move(result);
}

int checked_axis(std::int64_t axis, std::size_t rank) {
    const auto count = static_cast<std::int64_t>(rank);
    if (axis < -count || axis >= count)
        fail(ErrorKind::Value, "axis {} is out of range for an array of {} dimension{}", axis, rank,
             rank == 1 ? "" : "s");
    return static_cast<int>(axis < 0 ? axis + count : axis);
}

std::string describe(const Shape& shape) {
    std::vector<std::string> extents(shape.size());
    std::ranges::transform(shape, extents.begin(), [](std::int64_t extent) { return std::to_string(extent); });
    return fmt::format("({}{})", join(extents), shape.size() == 1 ? "," : "");
}

bool advance(Shape& index, const Shape& shape) {
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        if (++index[axis] < shape[axis]) return true;
        index[axis] = 0;
    }
    return false;
}

std::int64_t offset_of(const Shape& index, const Shape& strides) {
    return std::inner_product(index.begin(), index.end(), strides.begin(), std::int64_t{0});
}

}  // namespace kiln::expr
