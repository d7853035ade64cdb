// Shares out matrix products between OpenBLAS, panels.hpp and the workers.

#include "expr/graph/routines.hpp"
#include "runtime/cpu/openblas.hpp"
#include "runtime/cpu/panels.hpp"
#include "runtime/cpu/workers.hpp"
#include "runtime/product.hpp"

namespace kiln::runtime {
namespace {

// OpenBLAS does up to this many multiplications on the calling thread.
constexpr std::int64_t unthreaded_work = 1 << 18;
// It has buffers for only so many callers at once.
constexpr int most_callers = 32;

char* element(const Product::Matrix& matrix, std::int64_t which, std::int64_t row, std::int64_t column, DType dtype) {
    const auto [down, along] = matrix.steps();
    return matrix.data + (which * matrix.stride + row * down + column * along) * size_of(dtype);
}

// As few parts of at most `most` as there can be, all of about one size.
std::int64_t even_part(std::int64_t length, std::int64_t most, std::int64_t multiple) {
    return std::min(length, expr::round_up(expr::ceil_div(length, expr::ceil_div(length, most)), multiple));
}

struct Tile {
    std::int64_t m, n, k;
};

double work_of(const Product& p) { return double(p.m) * double(p.n) * double(p.k); }

// Whether `first` stays in the cache and is read many times, as a layer's weights are.
bool is_small_beside_its_use(const Product& p) { return p.batch == 1 && p.m * p.k <= 1 << 15 && p.n >= 256; }

// OpenBLAS's own threads gain little on a small or thin product, and they spin on after it, in the kernels' way.
bool suits_tiles(const Product& p) {
    // Its kernel for small matrices is slow in this one order.
    if (p.first.transposed && !p.second.transposed) return work_of(p) <= 0x1p22;
    return work_of(p) <= 0x1p26 || std::min({p.m, p.n, p.k}) <= 32 || is_small_beside_its_use(p);
}

// Stores `first` the other way round, in `room`.
Product with_first_turned(Product p, DType dtype, std::vector<char>& room) {
    room.resize(p.m * p.k * size_of(dtype));
    const Slot one = number_as(dtype, 1);
    Fortran(dtype, "omatcopy")("C", "T", int(p.k), int(p.m), one, p.first.data, int(p.first.leading), room.data(),
                               int(p.m));
    p.first = {room.data(), false, p.m, 0};
    return p;
}

Tile tile_for(const Product& p) {
    if (p.m * p.n * p.k <= unthreaded_work) return {p.m, p.n, p.k};
    const std::int64_t k = even_part(p.k, 128, 1), m = even_part(p.m, 64, 16);
    return {m, even_part(p.n, unthreaded_work / (m * k) / 2 * 2, 2), k};
}

// Calls `multiply` with each tile of the result, as a product of its own.
template <class Multiply>
void for_each_tile(const Product& p, Tile tile, DType dtype, int workers, Multiply multiply) {
    const std::int64_t down = expr::ceil_div(p.m, tile.m), across = expr::ceil_div(p.n, tile.n);
    const auto multiply_tiles = [&](std::int64_t first, std::int64_t last) {
        for (std::int64_t unit = first; unit < last; ++unit) {
            // Neighbouring tiles share their part of the larger operand.
            const std::int64_t which = unit / (down * across), place = unit % (down * across);
            const std::int64_t i = (p.m > p.n ? place / across : place % down) * tile.m;
            const std::int64_t j = (p.m > p.n ? place % across : place / down) * tile.n;
            Product part = p;
            part.first.data = element(p.first, which, i, 0, dtype);
            part.second.data = element(p.second, which, 0, j, dtype);
            part.result.data = element(p.result, which, i, j, dtype);
            std::tie(part.m, part.n, part.batch) = std::tuple(std::min(tile.m, p.m - i), std::min(tile.n, p.n - j), 1);
            multiply(part);
        }
    };
    const std::int64_t units = p.batch * down * across;
    const std::int64_t grain =
        std::max(expr::ceil_div(unthreaded_work, tile.m * tile.n * p.k), std::min<std::int64_t>(units / 64, 64));
    parallel_for(units, grain, workers, multiply_tiles);
}

void multiply_in_tiles(const Product& whole, Tile tile, DType dtype, bool accumulates, int workers) {
    const Fortran gemm(dtype, "gemm");
    const Slot one = number_as(dtype, 1), kept = number_as(dtype, accumulates);
    for_each_tile(whole, tile, dtype, workers, [&](const Product& p) {
        for (std::int64_t l = 0; l < p.k; l += tile.k)
            gemm(p.first.transposed ? "T" : "N", p.second.transposed ? "T" : "N", int(p.m), int(p.n),
                 int(std::min(tile.k, p.k - l)), one, element(p.first, 0, 0, l, dtype), int(p.first.leading),
                 element(p.second, 0, l, 0, dtype), int(p.second.leading), l == 0 ? kept : one, p.result.data,
                 int(p.result.leading));
    });
}

bool suits_panels(const Product& p) {
    // Too few columns to hide the wait for a large `first`, which a panel reads across its grain.
    if (p.n <= 8 && !p.first.transposed && p.m * p.k > 1 << 20) return false;
    return work_of(p) <= 0x1p27 || std::min({p.m, p.n, p.k}) <= 128;
}

// A tile's part of `second` stays in the cache. A small result is cut finer, so that each worker has some.
Tile tile_for_panels(const Product& p) {
    return {even_part(p.m, p.batch * p.m * p.n > 1 << 18 ? 64 : 16, 16), even_part(p.n, 192, 6), p.k};
}

}  // namespace

void multiply_on_cpu(NodeRef node, const Operands& operands, const Operand& result, int workers) {
    const DType dtype = node->dtype;
    const bool accumulates = operands.size() > 2, is_real = kind_of(dtype) != expr::Complex;
    for_each_product(dtype, operands, result, [&](Product p) {
        if (expr::routine_of(node) == expr::Routine::Gram)
            return Fortran(dtype, "syrk")("U", p.first.transposed ? "T" : "N", int(p.m), int(p.k), number_as(dtype, 1),
                                          p.first.data, int(p.first.leading), number_as(dtype, accumulates),
                                          p.result.data, int(p.result.leading));
        if (const PanelProduct in_panels = panel_product_for(dtype); in_panels && suits_panels(p))
            return for_each_tile(p, tile_for_panels(p), dtype, workers,
                                 [&](const Product& part) { in_panels(part, accumulates); });
        std::vector<char> turned;
        if (is_real && p.first.transposed && is_small_beside_its_use(p)) p = with_first_turned(p, dtype, turned);
        if (is_real && suits_tiles(p))
            multiply_in_tiles(p, tile_for(p), dtype, accumulates,
                              std::min(workers ? workers : core_count(), most_callers));
        else
            multiply_in_tiles(p, {p.m, p.n, p.k}, dtype, accumulates, 1);
    });
}

}  // namespace kiln::runtime
