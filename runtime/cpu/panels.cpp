#include "runtime/cpu/panels.hpp"

#ifdef __x86_64__
#include <immintrin.h>

#include <algorithm>
#include <cstring>

#define KILN_AVX2 __attribute__((target("avx2,fma")))
#define KILN_AVX512 __attribute__((target("avx512f,fma")))
#define KILN_INLINE __attribute__((always_inline)) inline

namespace kiln::runtime {
namespace {

// The totals of this many columns take three quarters of the registers.
constexpr int most_columns = 6;

// A set of registers gives the shape of a panel that fits the first-level cache, and compiles its `multiply` for them.
struct Avx2 {
    static constexpr int bytes = 32, vectors = 2;
    static constexpr std::int64_t depth = 256;

    KILN_AVX2 static void multiply(const auto& panel, bool accumulates) { panel.multiply(accumulates); }

    KILN_AVX2 static void write_some(const auto& total, auto* to, int count, bool accumulates) {
        for (int i = 0; i < count; ++i) to[i] = accumulates ? to[i] + total[i] : total[i];
    }
};

struct Avx512 {
    static constexpr int bytes = 64, vectors = 4;
    static constexpr std::int64_t depth = 128;

    KILN_AVX512 static void multiply(const auto& panel, bool accumulates) { panel.multiply(accumulates); }

    KILN_AVX512 static void write_some(const __m512& total, float* to, int count, bool accumulates) {
        const auto mask = __mmask16((1 << count) - 1);
        _mm512_mask_storeu_ps(to, mask, accumulates ? total + _mm512_maskz_loadu_ps(mask, to) : total);
    }
    KILN_AVX512 static void write_some(const __m512d& total, double* to, int count, bool accumulates) {
        const auto mask = __mmask8((1 << count) - 1);
        _mm512_mask_storeu_pd(to, mask, accumulates ? total + _mm512_maskz_loadu_pd(mask, to) : total);
    }
};

// Turns 16 bytes from each of 8 or 4 rows into columns that lie `step` apart.
KILN_AVX2 KILN_INLINE void turn_block(const float* from, std::int64_t leading, float* to, int step) {
    __m256 rows[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) rows[i] = _mm256_loadu2_m128(from + (i + 4) * leading, from + i * leading);
    const __m256 a = _mm256_unpacklo_ps(rows[0], rows[1]), b = _mm256_unpacklo_ps(rows[2], rows[3]);
    const __m256 c = _mm256_unpackhi_ps(rows[0], rows[1]), d = _mm256_unpackhi_ps(rows[2], rows[3]);
    _mm256_store_ps(to, _mm256_shuffle_ps(a, b, 0x44));
    _mm256_store_ps(to + step, _mm256_shuffle_ps(a, b, 0xee));
    _mm256_store_ps(to + 2 * step, _mm256_shuffle_ps(c, d, 0x44));
    _mm256_store_ps(to + 3 * step, _mm256_shuffle_ps(c, d, 0xee));
}

KILN_AVX2 KILN_INLINE void turn_block(const double* from, std::int64_t leading, double* to, int step) {
    const __m256d even = _mm256_loadu2_m128d(from + 2 * leading, from);
    const __m256d odd = _mm256_loadu2_m128d(from + 3 * leading, from + leading);
    _mm256_store_pd(to, _mm256_unpacklo_pd(even, odd));
    _mm256_store_pd(to + step, _mm256_unpackhi_pd(even, odd));
}

// Some rows of `first`, copied so that each column is `vectors` vectors. Rows past the last are zeros, and all lie in
// the last vector.
template <class T, class Registers, int vectors>
class Panel {
public:
    static constexpr int width = Registers::bytes / sizeof(T), height = vectors * width;

    KILN_AVX2 Panel(const Product& p, std::int64_t row, std::int64_t start)
        : p_(p),
          row_(row),
          start_(start),
          rows_(int(std::min<std::int64_t>(height, p.m - row))),
          depth_(std::min(Registers::depth, p.k - start)) {
        constexpr int block_rows = 32 / sizeof(T), block_depth = block_rows / 2;
        const auto [down, along] = p.first.steps();
        const T* const from = reinterpret_cast<const T*>(p.first.data) + row * down + start * along;
        const int whole_rows = rows_ / block_rows * block_rows;
        const std::int64_t whole_depth = p.first.transposed ? depth_ / block_depth * block_depth : depth_;
        if (rows_ < height) std::memset(values_, 0, depth_ * sizeof values_[0]);
        if (p.first.transposed) {
            for (int i = 0; i < whole_rows; i += block_rows)
                for (std::int64_t l = 0; l < whole_depth; l += block_depth)
                    turn_block(from + i * down + l, down, &values_[l][i], height);
        } else {
            for (std::int64_t l = 0; l < depth_; ++l)
#pragma GCC unroll 8
                for (int i = 0; i < height; i += block_rows)
                    if (i < whole_rows) std::memcpy(&values_[l][i], from + l * along + i, block_rows * sizeof(T));
        }
        for (int i = 0; i < rows_; ++i)
            for (std::int64_t l = i < whole_rows ? whole_depth : 0; l < depth_; ++l)
                values_[l][i] = from[i * down + l * along];
        // The processor foresees the reading of rows, but not that of a few lines from each column.
        const bool fetches_next = !p.first.transposed && start + 2 * depth_ <= p.k;
        next_ = fetches_next ? from + depth_ * along : values_[0];
        next_step_ = fetches_next ? along : 0;
    }

    template <int columns = most_columns>
    KILN_INLINE void multiply(bool accumulates, std::int64_t column = 0) const {
        for (; column + columns <= p_.n; column += columns) multiply_columns<columns>(column, accumulates);
        if constexpr (columns > 1)
            if (column < p_.n) multiply<columns - 1>(accumulates, column);
    }

private:
    using Vector [[gnu::vector_size(Registers::bytes)]] = T;

    template <int columns>
    KILN_INLINE void multiply_columns(std::int64_t column, bool accumulates) const {
        const auto [down, along] = p_.second.steps();
        const T* const from = reinterpret_cast<const T*>(p_.second.data) + start_ * down + column * along;
        const T* const next = next_ + std::min<std::int64_t>(column / most_columns * 64 / sizeof(T), rows_ - 1);
        const std::int64_t leading = p_.result.leading;
        T* const to = reinterpret_cast<T*>(p_.result.data) + row_ + column * leading;
        Vector totals[columns][vectors], loaded;
#pragma GCC unroll 6
        for (int j = 0; j < columns; ++j)
#pragma GCC unroll 4
            for (int v = 0; v < vectors; ++v) {
                __builtin_prefetch(to + j * leading + (v + 1 < vectors ? (v + 1) * width : rows_) - 1, 1);
                totals[j][v] = Vector{};
            }
#pragma GCC unroll 2
        for (std::int64_t l = 0; l < depth_; ++l) {
            __builtin_prefetch(next + l * next_step_, 0, 2);
#pragma GCC unroll 6
            for (int j = 0; j < columns; ++j)
#pragma GCC unroll 4
                for (int v = 0; v < vectors; ++v) {
                    std::memcpy(&loaded, &values_[l][v * width], sizeof loaded);
                    totals[j][v] += loaded * from[l * down + j * along];
                }
        }
#pragma GCC unroll 6
        for (int j = 0; j < columns; ++j)
#pragma GCC unroll 4
            for (int v = 0; v < vectors; ++v) {
                T* const place = to + j * leading + v * width;
                Vector total = totals[j][v];
                if (v + 1 == vectors && rows_ < height) {
                    Registers::write_some(total, place, rows_ - v * width, accumulates);
                    continue;
                }
                if (accumulates) {
                    std::memcpy(&loaded, place, sizeof loaded);
                    total += loaded;
                }
                std::memcpy(place, &total, sizeof total);
            }
    }

    const Product& p_;
    std::int64_t row_, start_;
    int rows_;
    std::int64_t depth_;
    // Each run of columns fetches one line from each column of the next panel.
    const T* next_;
    std::int64_t next_step_;
    alignas(64) T values_[Registers::depth][height];
};

template <class T, class Registers, int vectors = Registers::vectors>
void multiply_panel(const Product& p, std::int64_t row, std::int64_t start, bool accumulates) {
    using Own = Panel<T, Registers, vectors>;
    if constexpr (vectors > 1)
        if (p.m - row <= Own::height - Own::width)
            return multiply_panel<T, Registers, vectors - 1>(p, row, start, accumulates);
    Registers::multiply(Own(p, row, start), accumulates);
}

template <class T, class Registers>
void multiply_panels(const Product& p, bool accumulates) {
    for (std::int64_t start = 0; start < p.k; start += Registers::depth)
        for (std::int64_t row = 0; row < p.m; row += Panel<T, Registers, Registers::vectors>::height)
            multiply_panel<T, Registers>(p, row, start, accumulates || start > 0);
}

template <class T>
PanelProduct widest_product(int most_bytes) {
    if (most_bytes >= Avx512::bytes && has_avx512()) return multiply_panels<T, Avx512>;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? multiply_panels<T, Avx2> : nullptr;
}

}  // namespace

bool has_avx512() { return __builtin_cpu_supports("avx512f"); }

PanelProduct panel_product_for(DType dtype, int most_vector_bytes) {
    if (dtype == DType::F32) return widest_product<float>(most_vector_bytes);
    return dtype == DType::F64 ? widest_product<double>(most_vector_bytes) : nullptr;
}

}  // namespace kiln::runtime
#else
bool kiln::runtime::has_avx512() { return false; }
kiln::runtime::PanelProduct kiln::runtime::panel_product_for(DType, int) { return nullptr; }
#endif
