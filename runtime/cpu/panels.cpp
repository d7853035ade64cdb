#include "runtime/cpu/panels.hpp"

#ifdef __x86_64__
#include <immintrin.h>

#include <algorithm>
#include <cstring>

#define KILN_AVX2 __attribute__((target("avx2,fma")))
#define KILN_AVX2_INLINE KILN_AVX2 __attribute__((always_inline)) inline

namespace kiln::runtime {
namespace {

// A panel is two vectors' worth of rows of `first`, this long. It takes half of the first-level cache.
constexpr std::int64_t panel_depth = 256;
// With two vectors for each, the totals take 12 of the 16 registers.
constexpr int most_columns = 6;

KILN_AVX2_INLINE __m256 vector_at(const float* from) { return _mm256_loadu_ps(from); }
KILN_AVX2_INLINE __m256d vector_at(const double* from) { return _mm256_loadu_pd(from); }
KILN_AVX2_INLINE __m256 add_product(__m256 sum, __m256 a, float b) {
    return _mm256_fmadd_ps(a, _mm256_set1_ps(b), sum);
}
KILN_AVX2_INLINE __m256d add_product(__m256d sum, __m256d a, double b) {
    return _mm256_fmadd_pd(a, _mm256_set1_pd(b), sum);
}

// Turns 16 bytes from each of a vector's worth of rows into vectors that lie `step` apart.
KILN_AVX2_INLINE void turn_block(const float* from, std::int64_t leading, float* to, int step) {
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

KILN_AVX2_INLINE void turn_block(const double* from, std::int64_t leading, double* to, int step) {
    const __m256d even = _mm256_loadu2_m128d(from + 2 * leading, from);
    const __m256d odd = _mm256_loadu2_m128d(from + 3 * leading, from + leading);
    _mm256_store_pd(to, _mm256_unpacklo_pd(even, odd));
    _mm256_store_pd(to + step, _mm256_unpackhi_pd(even, odd));
}

// Some rows of `first`, copied so that each column is `vectors` vectors. Rows past the last are zeros.
template <class T, int vectors>
class Panel {
public:
    static constexpr int width = 32 / sizeof(T), height = vectors * width;

    KILN_AVX2 Panel(const Product& p, std::int64_t row, std::int64_t start)
        : p_(p),
          row_(row),
          start_(start),
          rows_(std::min<std::int64_t>(height, p.m - row)),
          depth_(std::min(panel_depth, p.k - start)) {
        const auto [down, along] = p.first.steps();
        const T* const from = reinterpret_cast<const T*>(p.first.data) + row * down + start * along;
        std::int64_t l = 0;
        if (rows_ == height && p.first.transposed) {
            for (; l + width / 2 <= depth_; l += width / 2)
                for (int i = 0; i < height; i += width) turn_block(from + i * down + l, down, &values_[l][i], height);
        } else if (rows_ == height) {
            for (; l < depth_; ++l) std::memcpy(values_[l], from + l * along, sizeof values_[l]);
        }
        std::memset(values_ + l, 0, (depth_ - l) * sizeof values_[0]);
        for (; l < depth_; ++l)
            for (std::int64_t i = 0; i < rows_; ++i) values_[l][i] = from[i * down + l * along];
    }

    template <int columns = most_columns>
    KILN_AVX2 void multiply(bool accumulates, std::int64_t column = 0) const {
        for (; column + columns <= p_.n; column += columns) multiply_columns<columns>(column, accumulates);
        if constexpr (columns > 1)
            if (column < p_.n) multiply<columns - 1>(accumulates, column);
    }

private:
    using Vector = decltype(vector_at(static_cast<const T*>(nullptr)));

    template <int columns>
    KILN_AVX2_INLINE void multiply_columns(std::int64_t column, bool accumulates) const {
        const auto [down, along] = p_.second.steps();
        const T* from = reinterpret_cast<const T*>(p_.second.data) + start_ * down + column * along;
        const std::int64_t leading = p_.result.leading;
        T* const to = reinterpret_cast<T*>(p_.result.data) + row_ + column * leading;
        Vector totals[columns][vectors];
#pragma GCC unroll 6
        for (int j = 0; j < columns; ++j) {
            __builtin_prefetch(to + j * leading + rows_ - 1, 1);
            for (Vector& total : totals[j]) total = Vector{};
        }
#pragma GCC unroll 2
        for (std::int64_t l = 0; l < depth_; ++l, from += down)
#pragma GCC unroll 6
            for (int j = 0; j < columns; ++j)
#pragma GCC unroll 2
                for (int v = 0; v < vectors; ++v)
                    totals[j][v] = add_product(totals[j][v], vector_at(&values_[l][v * width]), from[j * along]);
#pragma GCC unroll 6
        for (int j = 0; j < columns; ++j)
#pragma GCC unroll 2
            for (int v = 0; v < vectors; ++v)
                write(totals[j][v], to + j * leading + v * width, rows_ - v * width, accumulates);
    }

    static KILN_AVX2_INLINE void write(Vector total, T* to, std::int64_t left, bool accumulates) {
        if (left >= width) [[likely]] {
            if (accumulates) total += vector_at(to);
            std::memcpy(to, &total, sizeof total);
        } else {
            write_some(total, to, left, accumulates);
        }
    }

    static KILN_AVX2 __attribute__((noinline)) void write_some(Vector total, T* to, std::int64_t count,
                                                               bool accumulates) {
        for (int i = 0; i < count; ++i) to[i] = accumulates ? to[i] + total[i] : total[i];
    }

    const Product& p_;
    std::int64_t row_, start_, rows_, depth_;
    alignas(64) T values_[panel_depth][height];
};

template <class T>
void multiply_panels(const Product& p, bool accumulates) {
    for (std::int64_t start = 0; start < p.k; start += panel_depth)
        for (std::int64_t row = 0; row < p.m; row += Panel<T, 2>::height) {
            if (p.m - row > Panel<T, 1>::height)
                Panel<T, 2>(p, row, start).multiply(accumulates || start > 0);
            else
                Panel<T, 1>(p, row, start).multiply(accumulates || start > 0);
        }
}

}  // namespace

PanelProduct panel_product_for(DType dtype) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || __builtin_cpu_supports("avx512f"))
        return nullptr;
    return dtype == DType::F32 ? multiply_panels<float> : dtype == DType::F64 ? multiply_panels<double> : nullptr;
}

}  // namespace kiln::runtime
#else
kiln::runtime::PanelProduct kiln::runtime::panel_product_for(DType) { return nullptr; }
#endif
