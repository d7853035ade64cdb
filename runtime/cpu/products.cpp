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

// OpenBLAS's kernel for small matrices is slow in this one order.
bool is_in_slow_order(const Product& p) { return p.first.transposed && !p.second.transposed; }

// OpenBLAS's own threads gain little on a small or thin product, and they spin on after it, in the kernels' way.
bool suits_tiles(const Product& p) {
    if (is_in_slow_order(p)) return work_of(p) <= 0x1p22;
    return work_of(p) <= 0x1p26 || std::min({p.m, p.n, p.k}) <= 32;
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
    parallel_for(units, grain, workers, multiply_tiles, Order::Any);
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
    // With AVX-512, OpenBLAS reads a large operand where it lies, which beats copying it for so little use.
    const bool is_thin = (p.n <= 16 || p.m <= 8) && std::max(p.m, p.n) * p.k > 1 << 20;
    if (is_thin && has_avx512() && !is_in_slow_order(p)) return false;
    return work_of(p) <= 0x1p27 || std::min({p.m, p.n, p.k}) <= 128;
}

// A tile's part of `second` stays in the cache. A small result is cut finer, so that each worker has some.
Tile tile_for_panels(const Product& p, int workers) {
    Tile tile{even_part(p.m, 64, 16), even_part(p.n, 192, 6), p.k};
    const auto are_few = [&] { return p.batch * expr::ceil_div(p.m, tile.m) * expr::ceil_div(p.n, tile.n) < workers; };
    if (are_few()) tile.m = even_part(p.m, 32, 16);
    while (are_few() && tile.n > 24) tile.n = even_part(p.n, tile.n / 2, 6);
    return tile;
}

}  // namespace

void multiply_on_cpu(NodeRef node, const Operands& operands, const Operand& result, int workers) {
    const DType dtype = node->dtype;
    const bool accumulates = operands.size() > 2, is_real = kind_of(dtype) != expr::Complex;
    if (workers == 0) workers = core_count();
    for_each_product(dtype, operands, result, [&](const Product& p) {
        if (expr::routine_of(node) == expr::Routine::Gram)
            return Fortran(dtype, "syrk")("U", p.first.transposed ? "T" : "N", int(p.m), int(p.k), number_as(dtype, 1),
                                          p.first.data, int(p.first.leading), number_as(dtype, accumulates),
                                          p.result.data, int(p.result.leading));
        if (const PanelProduct in_panels = panel_product_for(dtype); in_panels && suits_panels(p))
            return for_each_tile(p, tile_for_panels(p, workers), dtype, workers,
                                 [&](const Product& part) { in_panels(part, accumulates); });
        if (is_real && suits_tiles(p))
            multiply_in_tiles(p, tile_for(p), dtype, accumulates, std::min(workers, most_callers));
        else
            multiply_in_tiles(p, {p.m, p.n, p.k}, dtype, accumulates, 1);
    });
}

}  // namespace kiln::runtime
