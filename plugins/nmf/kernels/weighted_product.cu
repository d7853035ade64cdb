// f(V, A B') B for float32 and a rank k of at most 32, in one pass over V. A block takes 128 rows of V and a piece of
// its columns, 32 at a time. If f ignores the estimate, the compiler drops the product that makes it.
//
// Both products run on tensor cores. Each operand is split in two TF32 numbers, which keeps float32's accuracy.

constexpr int block_threads = 128, tile_rows = 128, tile_columns = 32, rank_steps = (k + 7) / 8;
// These spread a warp's reads over the banks of shared memory.
constexpr int v_pitch = tile_columns + 4, transposed_pitch = tile_rows + 8, b_pitch = 40;

struct Tile {
    float v[tile_rows * v_pitch], b[tile_columns * b_pitch];

    template <bool transposed>
    __device__ float at(int row, int column) const {
        return v[transposed ? column * transposed_pitch + row : row * v_pitch + column];
    }
};

// Starts to copy `width` floats to shared memory, or zeros if they are not `inside`.
template <int width>
__device__ __forceinline__ void start_copy(float* to, const float* from, bool inside) {
#if __CUDA_ARCH__ >= 800
    const unsigned place = unsigned(__cvta_generic_to_shared(to)), bytes = inside ? 4 * width : 0;
    if (width == 4)
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(place), "l"(from), "r"(bytes));
    else
        asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], 4, %2;" ::"r"(place), "l"(from), "r"(bytes));
#else
    for (int i = 0; i < width; ++i) to[i] = inside ? from[i] : 0;
#endif
}

__device__ __forceinline__ void finish_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

struct Matrix {
    const float* data;
    long long rows, columns;
};

template <int rows, int columns, int pitch, int width>
__device__ __forceinline__ void fetch_by(float* tile, Matrix matrix, long long top, long long left) {
    constexpr int row_threads = columns / width, step = block_threads / row_threads;
    const int row = threadIdx.x / row_threads, column = threadIdx.x % row_threads * width;
    const int rows_inside = left + column < matrix.columns ? int(min(matrix.rows - top, (long long)rows)) : 0;
    const float* from = matrix.data + (top + row) * matrix.columns + left + column;
#pragma unroll 8
    for (int down = 0; down < rows; down += step, from += step * matrix.columns) {
        const bool inside = row + down < rows_inside;
        start_copy<width>(tile + (row + down) * pitch + column, inside ? from : matrix.data, inside);
    }
}

// Starts to copy the rows x columns at (top, left), with zeros for what lies outside the matrix.
template <int rows, int columns, int pitch>
__device__ __forceinline__ void fetch(float* tile, Matrix matrix, long long top, long long left) {
    if (matrix.columns % 4 == 0)
        fetch_by<rows, columns, pitch, 4>(tile, matrix, top, left);
    else
        fetch_by<rows, columns, pitch, 1>(tile, matrix, top, left);
}

#if __CUDA_ARCH__ >= 800

struct Split {
    unsigned high, low;
};

__device__ __forceinline__ Split split(float x) {
    const unsigned high = (__float_as_uint(x) + 0x1000) & 0xffffe000;
    return {high, __float_as_uint(x - __uint_as_float(high))};
}

// c += a b, for a warp. With g = lane / 4 and t = lane % 4, a thread holds these (row, column) of each:
//     a, 16 x 8: (g, t) (g + 8, t) (g, t + 4) (g + 8, t + 4)
//     b,  8 x 8: (t, g) (t + 4, g)
//     c, 16 x 8: (g, 2t) (g, 2t + 1) (g + 8, 2t) (g + 8, 2t + 1)
__device__ __forceinline__ void mma(float (&c)[4], unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0,
                                    unsigned b1) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

__device__ __forceinline__ void multiply_add(float (&c)[4], const Split (&a)[4], Split b0, Split b1) {
    mma(c, a[0].low, a[1].low, a[2].low, a[3].low, b0.high, b1.high);
    mma(c, a[0].high, a[1].high, a[2].high, a[3].high, b0.low, b1.low);
    mma(c, a[0].high, a[1].high, a[2].high, a[3].high, b0.high, b1.high);
}

// A thread's share of the block's rows of A and of the result. A warp has two halves of 16 rows.
struct Share {
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4, row = threadIdx.x / 32 * 32 + g;
    Split own_a[2][rank_steps][4];
    float total[2][rank_steps][4] = {};

    __device__ __forceinline__ Share(Matrix a, long long top) {
#pragma unroll
        for (int j = 0; j < 8 * rank_steps; ++j) {
            const int half = j % 2, r = j / 8, i = j / 2 % 4, x = 8 * r + t + i / 2 * 4;
            const long long y = top + row + 16 * half + i % 2 * 8;
            own_a[half][r][i] = split(y < a.rows && x < k ? a.data[y * k + x] : 0);
        }
    }

    template <bool transposed>
    __device__ __forceinline__ void add(const Tile& tile, int columns_inside) {
        // All the estimates come first, since each is a long chain of products that wait for one another.
        float estimate[tile_columns / 8][2][4] = {};
#pragma unroll
        for (int r = 0; r < rank_steps; ++r)
#pragma unroll
            for (int left = 0; left < tile_columns; left += 8) {
                // The columns are taken in the order 0 4 1 5 2 6 3 7, so that a thread gets those that it needs next.
                const float* b_row = tile.b + (left + g / 2 + g % 2 * 4) * b_pitch + t;
#pragma unroll
                for (int half = 0; half < 2; ++half)
                    multiply_add(estimate[left / 8][half], own_a[half][r], split(b_row[8 * r]),
                                 split(b_row[8 * r + 4]));
            }

        // Tensor cores round towards zero, so they make only short sums.
        float part[2][rank_steps][4] = {};
#pragma unroll
        for (int left = 0; left < tile_columns; left += 8) {
            Split weights[2][4];
#pragma unroll
            for (int half = 0; half < 2; ++half)
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    const int y = row + 16 * half + i % 2 * 8, x = left + t + i / 2 * 4;
                    const float weight = f(tile.at<transposed>(y, x), estimate[left / 8][half][i % 2 * 2 + i / 2]);
                    weights[half][i] = split(x < columns_inside ? weight : 0);
                }

            const float* b_column = tile.b + (left + t) * b_pitch + g;
#pragma unroll
            for (int r = 0; r < rank_steps; ++r)
#pragma unroll
                for (int half = 0; half < 2; ++half)
                    multiply_add(part[half][r], weights[half], split(b_column[8 * r]),
                                 split(b_column[4 * b_pitch + 8 * r]));
        }
#pragma unroll
        for (int i = 0; i < 8 * rank_steps; ++i) total[i % 2][i / 8][i / 2 % 4] += part[i % 2][i / 8][i / 2 % 4];
    }

    __device__ __forceinline__ void store(float* piece, long long top, long long rows) const {
#pragma unroll
        for (int j = 0; j < 8 * rank_steps; ++j) {
            const int half = j % 2, r = j / 8, i = j / 2 % 4, x = 8 * r + 2 * t + i % 2;
            const long long y = top + row + 16 * half + i / 2 * 8;
            if (y < rows && x < k) piece[y * k + x] = total[half][r][i];
        }
    }
};

#else

// Older GPUs have no TF32, so each thread takes a row.
struct Share {
    float own_a[k], total[k] = {};

    __device__ __forceinline__ Share(Matrix a, long long top) {
        for (int r = 0; r < k; ++r) own_a[r] = top + threadIdx.x < a.rows ? a.data[(top + threadIdx.x) * k + r] : 0;
    }

    template <bool transposed>
    __device__ __forceinline__ void add(const Tile& tile, int columns_inside) {
        float part[k] = {};
        for (int x = 0; x < columns_inside; ++x) {
            float estimate = 0;
            for (int r = 0; r < k; ++r) estimate += own_a[r] * tile.b[x * b_pitch + r];
            const float weight = f(tile.at<transposed>(threadIdx.x, x), estimate);
            for (int r = 0; r < k; ++r) part[r] += weight * tile.b[x * b_pitch + r];
        }
        for (int r = 0; r < k; ++r) total[r] += part[r];
    }

    __device__ __forceinline__ void store(float* piece, long long top, long long rows) const {
        if (top + threadIdx.x >= rows) return;
        for (int r = 0; r < k; ++r) piece[(top + threadIdx.x) * k + r] = total[r];
    }
};

#endif

template <bool transposed>
__device__ __forceinline__ void walk(Tile (&tiles)[2], Matrix v, Matrix a, Matrix b, float* piece) {
    const long long top = (long long)blockIdx.x * tile_rows, count = (b.rows + tile_columns - 1) / tile_columns;
    const long long first = count * blockIdx.y / gridDim.y, last = count * (blockIdx.y + 1) / gridDim.y;
    const auto start_tile = [&](long long number) {
        Tile& tile = tiles[number % 2];
        if (transposed)
            fetch<tile_columns, tile_rows, transposed_pitch>(tile.v, v, number * tile_columns, top);
        else
            fetch<tile_rows, tile_columns, v_pitch>(tile.v, v, top, number * tile_columns);
        fetch<tile_columns, 32, b_pitch>(tile.b, b, number * tile_columns, 0);
    };
    if (first < last) start_tile(first);

    Share share(a, top);
    for (long long number = first; number < last; ++number) {
        // After this, every warp is also done with the tile that the next copy overwrites.
        finish_copies();
        if (number + 1 < last) start_tile(number + 1);
        share.add<transposed>(tiles[number % 2], int(min(b.rows - number * tile_columns, (long long)tile_columns)));
    }
    share.store(piece, top, a.rows);
}

__global__ void weighted_pieces(const float* v, const float* a, const float* b, int transposed, float* pieces,
                                long long p, long long q, long long n, long long m) {
    __shared__ __align__(16) Tile tiles[2];
    float* piece = pieces + blockIdx.y * n * k;
    if (transposed)
        walk<true>(tiles, {v, p, q}, {a, n, k}, {b, m, k}, piece);
    else
        walk<false>(tiles, {v, p, q}, {a, n, k}, {b, m, k}, piece);
}
