// f(V, W H) H' or its transpose times W, in one pass over V, by square tiles that stay in the cache. The factors come
// padded with zeros to whole tiles, and to a rank of kp. If f ignores the estimate, the compiler drops its product.

// A strip's sums take 24 of 32 registers, or 12 of 16.
#ifdef __AVX512F__
constexpr int lanes = 64 / sizeof(T), strip = 12;
#else
constexpr int lanes = 32 / sizeof(T), strip = 6;
#endif
constexpr int side = 96, line_size = 64 / sizeof(T);
typedef T Vector __attribute__((vector_size(lanes * sizeof(T)), aligned(sizeof(T))));

// c = a b or c += a b, for `strip` rows of a and `width` vectors of b, with the sums in registers. Meanwhile it asks
// for `lines` cache lines of as many rows at `ahead`, a few at a time so that it never waits for them.
template <int width, bool adds, int lines = 0>
inline __attribute__((always_inline)) void multiply(T* c, long long c_pitch, const T* a, int a_down, int a_across,
                                                    const T* b, long long b_pitch, int depth, const T* ahead = nullptr,
                                                    long long ahead_pitch = 0) {
    Vector sums[strip][width] = {};
    constexpr int stages = lines > 0 ? strip : 1;
    for (int stage = 0; stage < stages; ++stage) {
#pragma unroll
        for (int line = 0; line < lines; ++line)
            __builtin_prefetch(ahead + stage * ahead_pitch + line * line_size, 0, 2);
        for (int inner = stage * (depth / stages); inner < (stage + 1) * (depth / stages); ++inner)
#pragma unroll
            for (int i = 0; i < strip; ++i)
#pragma unroll
                for (int j = 0; j < width; ++j)
                    sums[i][j] += a[i * a_down + inner * a_across] * *(const Vector*)(b + inner * b_pitch + j * lanes);
    }
#pragma unroll
    for (int i = 0; i < strip; ++i)
#pragma unroll
        for (int j = 0; j < width; ++j) {
            Vector* place = (Vector*)(c + i * c_pitch + j * lanes);
            *place = adds ? *place + sums[i][j] : sums[i][j];
        }
}

inline long long least(long long a, long long b) { return a < b ? a : b; }

// The tile of f(V, W H) whose corner the pointers are at. Outside `rows` and `columns` it is zero.
inline void weigh(T* __restrict weights, const T* __restrict v, long long v_pitch, const T* w, const T* h,
                  long long h_pitch, int rows, int columns) {
    if (rows < side || columns < side) __builtin_memset(weights, 0, side * side * sizeof(T));
    for (int top = 0; top < rows; top += strip) {
        alignas(64) T estimate[strip * side];
        for (int left = 0; left < side; left += 2 * lanes)
            multiply<2, false>(estimate + left, side, w + top * kp, kp, 1, h + left, h_pitch, k);
        for (int i = 0; i < least(strip, rows - top); ++i) {
            const T *from = v + (top + i) * v_pitch, *own = estimate + i * side;
            T* to = weights + (top + i) * side;
            if (columns == side)
#pragma clang loop vectorize(enable) unroll(disable)
                for (int j = 0; j < side; ++j) to[j] = f(from[j], own[j]);
            else
                for (int j = 0; j < columns; ++j) to[j] = f(from[j], own[j]);
        }
    }
}

// total += weights b. Meanwhile it asks for the `next` tile of V, whose short rows the processor would not foresee.
template <int down, int across>
inline void add_product(T* total, const T* weights, const T* b, const T* next, long long v_pitch) {
    constexpr int pairs = (k + lanes - 1) / lanes / 2, calls = (k + 2 * lanes - 1) / (2 * lanes);
    constexpr int lines = (side / line_size + calls) / calls;
    for (int top = 0; top < side; top += strip)
        for (int call = 0; call < calls; ++call) {
            const int r = 2 * lanes * call;
            const T *a = weights + top * down, *ahead = next + top * v_pitch + call * lines * line_size;
            if (call < pairs)
                multiply<2, true, lines>(total + top * kp + r, kp, a, down, across, b + r, kp, side, ahead, v_pitch);
            else
                multiply<1, true, lines>(total + top * kp + r, kp, a, down, across, b + r, kp, side, ahead, v_pitch);
        }
}

// A unit is `side` rows of one piece of the result.
void weighted_pieces(const T* v, const T*, const T*, const T* w, const T* ht, const T* h, int transposed, T* pieces,
                     long long p, long long q, long long n, long long m, long long, long long h_pitch, long long first,
                     long long last) {
    const long long bands = (n + side - 1) / side, tiles = (m + side - 1) / side;
    // As the declaration has it.
    const long long count = least((tiles + 7) / 8, (bands + 63) / bands);
    for (long long unit = first; unit < last; ++unit) {
        const long long band = unit % bands * side, piece = unit / bands;
        alignas(64) T weights[side * side], total[side * kp] = {};
        for (long long tile = tiles * piece / count; tile < tiles * (piece + 1) / count; ++tile) {
            const long long top = transposed ? tile * side : band, left = transposed ? band : tile * side;
            const T* corner = v + top * q + left;
            weigh(weights, corner, q, w + top * kp, h + left, h_pitch, least(side, p - top), least(side, q - left));
            if (transposed)
                add_product<1, side>(total, weights, w + top * kp, corner + side * q, q);
            else
                add_product<side, 1>(total, weights, ht + left * kp, corner + side, q);
        }
        for (long long i = 0; i < least(side, n - band); ++i)
            for (int r = 0; r < k; ++r) pieces[(piece * n + band + i) * k + r] = total[i * kp + r];
    }
}
