// f(V, A B') B for float32 and a rank k of at most 32, in one pass over V. A block takes 128 rows of V and a piece of
// its columns, 32 at a time. If f ignores the estimate, the compiler drops the product that makes it.
//
// Both products run on tensor cores. Each operand is split in two TF32 numbers, which keeps float32's accuracy.
// Past a matrix's edge, its last row or column is read again.

constexpr int block_threads = 128, tile_rows = 128, tile_columns = 32, rank_steps = (k + 7) / 8;

// Where an entry of a tile lies as V has it. Fours are shuffled within rows, to spread a warp's reads over the banks.
template <bool transposed>
__device__ __forceinline__ unsigned place_in_tile(unsigned down, unsigned across) {
    return transposed ? down * tile_rows + (across ^ down / 4 % 4 * 8)
                      : down * tile_columns + (across ^ down / 4 % 2 * 16);
}

struct alignas(16) Tile {
    float v[tile_rows * tile_columns];
    // The parts of B, in squares of an eight of the rank by an eight of the columns.
    unsigned high[4][rank_steps][8][8], low[4][rank_steps][8][8];
};

struct Matrix {
    const float* data;
    unsigned rows, columns;
};

// Keeps the compiler from working out anew, or keeping in registers, each address that is made from this one.
__device__ __forceinline__ const float* opaque(const float* pointer) {
    asm volatile("" : "+l"(pointer));
    return pointer;
}

template <int width>
__device__ __forceinline__ void start_copy(float* to, const float* from) {
#if __CUDA_ARCH__ >= 800
    const auto place = unsigned(__cvta_generic_to_shared(to));
    if (width == 4)
        asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16;" ::"r"(place), "l"(from));
    else
        asm volatile("cp.async.ca.shared.global.L2::256B [%0], [%1], 4;" ::"r"(place), "l"(from));
#else
    for (int i = 0; i < width; ++i) to[i] = from[i];
#endif
}

__device__ __forceinline__ void finish_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

template <bool transposed, int width>
__device__ __forceinline__ void fetch_inside(Tile& tile, Matrix v, unsigned top, unsigned left) {
    constexpr int columns = transposed ? tile_rows : tile_columns, step = block_threads * width / columns;
    const unsigned row = threadIdx.x * width / columns, column = threadIdx.x * width % columns;
    const unsigned own = place_in_tile<transposed>(row, column);
    const float* from = v.data + (top + row) * (unsigned long long)v.columns + (left + column);
#pragma unroll
    for (int down = 0; down * columns < tile_rows * tile_columns; down += step) {
        start_copy<width>(tile.v + (own ^ place_in_tile<transposed>(down, 0) % columns) + down * columns, from);
        from = opaque(from + step * (long long)v.columns);
    }
}

template <bool transposed>
__device__ __forceinline__ void fetch(Tile& tile, Matrix v, unsigned top, unsigned left) {
    constexpr int columns = transposed ? tile_rows : tile_columns, rows = tile_rows * tile_columns / columns;
    if (top + rows <= v.rows && left + columns <= v.columns) {
        v.columns % 4 == 0 ? fetch_inside<transposed, 4>(tile, v, top, left)
                           : fetch_inside<transposed, 1>(tile, v, top, left);
        return;
    }
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < rows * columns; i += block_threads) {
        const unsigned long long row = min(top + i / columns, v.rows - 1);
        start_copy<1>(tile.v + place_in_tile<transposed>(i / columns, i % columns),
                      v.data + row * v.columns + min(left + i % columns, v.columns - 1));
    }
}

__device__ __forceinline__ const float* row_of(Matrix factor, unsigned row) {
    return factor.data + min(row, factor.rows - 1) * k;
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
__device__ __forceinline__ void mma(float (&c)[4], unsigned a0, unsigned a1, unsigned a2, unsigned a3, uint2 b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b.x), "r"(b.y));
}

__device__ __forceinline__ void multiply_add(float (&c)[4], const Split (&a)[4], uint2 high, uint2 low) {
    mma(c, a[0].low, a[1].low, a[2].low, a[3].low, high);
    mma(c, a[0].high, a[1].high, a[2].high, a[3].high, low);
    mma(c, a[0].high, a[1].high, a[2].high, a[3].high, high);
}

// The tile's column that is number `n` of an eight. A thread gets two runs of four.
__device__ __forceinline__ unsigned column_of(unsigned eight, unsigned n) {
    return eight / 2 * 16 + n / 2 * 4 + eight % 2 * 2 + n % 2;
}

// A thread's share of the block's rows of A and of the result: four rows, two in each of its warp's halves.
struct Share {
    const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32, g = lane / 4, t = lane % 4,
                   row = 32 * warp + 4 * g;
    Split own_a[2][rank_steps][4];
    float total[2][rank_steps][4] = {};
    // Each warp prepares one eight of the next tile's columns.
    float next[rank_steps][2];

    __device__ __forceinline__ Share(Matrix a, unsigned top) {
#pragma unroll
        for (int j = 0; j < 8 * rank_steps; ++j) {
            const int half = j % 2, r = j / 8, i = j / 2 % 4, x = 8 * r + t + i / 2 * 4;
            own_a[half][r][i] = split(x < k ? row_of(a, top + row + 2 * half + i % 2)[x] : 0);
        }
    }

    __device__ __forceinline__ void read_next(Matrix b, unsigned left) {
#pragma unroll
        for (int i = 0; i < 2; ++i) {
            const float* const from = opaque(row_of(b, left + column_of(warp, 2 * t + i)) + g);
#pragma unroll
            for (int r = 0; r < rank_steps; ++r) next[r][i] = 8 * r + 8 <= k || 8 * r + g < k ? __ldg(from + 8 * r) : 0;
        }
    }

    __device__ __forceinline__ void write_next(Tile& tile) const {
#pragma unroll
        for (int r = 0; r < rank_steps; ++r) {
            const Split first = split(next[r][0]), second = split(next[r][1]);
            reinterpret_cast<uint2*>(tile.high[warp][r])[lane] = {first.high, second.high};
            reinterpret_cast<uint2*>(tile.low[warp][r])[lane] = {first.low, second.low};
        }
    }

    template <bool transposed>
    __device__ __forceinline__ void add(const Tile& tile, unsigned columns_inside) {
        // The estimates, and then in their place the weights.
        float weights[4][2][4] = {};
#pragma unroll
        for (int j = 0; j < 8 * rank_steps; ++j) {
            const int half = j % 2, eight = j / 2 % 4, r = j / 8;
            const auto pair = [&](const unsigned(&square)[8][8]) { return uint2{square[t][g], square[t + 4][g]}; };
            multiply_add(weights[eight][half], own_a[half][r], pair(tile.high[eight][r]), pair(tile.low[eight][r]));
        }
#pragma unroll
        for (int j = 0; j < 8; ++j) {
            const unsigned run = j / 4, line = j % 4, left = 16 * run + 4 * t;
            const float4 four = *reinterpret_cast<const float4*>(
                tile.v + (transposed ? place_in_tile<true>(left + line, row) : place_in_tile<false>(row + line, left)));
            const float v[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                const int y = transposed ? i : line, x = transposed ? line : i;
                float& weight = weights[2 * run + x / 2][y / 2][y % 2 * 2 + x % 2];
                weight = f(v[i], weight);
            }
        }
        if (columns_inside < tile_columns) {
            // Keeps this a branch, which only the last tile takes.
            __syncwarp();
#pragma unroll
            for (int j = 0; j < 32; ++j)
                if (column_of(j / 8, 2 * t + j % 2) >= columns_inside) weights[j / 8][j / 4 % 2][j % 4] = 0;
        }

        // Tensor cores round towards zero, so they make only short sums.
        float part[2][rank_steps][4] = {};
#pragma unroll
        for (int j = 0; j < 8; ++j) {
            const int half = j % 2, eight = j / 2;
            const float* const own = weights[eight][half];
            const Split parts[4] = {split(own[0]), split(own[2]), split(own[1]), split(own[3])};
            const auto pair = [&](const unsigned(&square)[8][8]) {
                return reinterpret_cast<const uint2*>(square)[lane];
            };
#pragma unroll
            for (int r = 0; r < rank_steps; ++r)
                multiply_add(part[half][r], parts, pair(tile.high[eight][r]), pair(tile.low[eight][r]));
        }
#pragma unroll
        for (int i = 0; i < 8 * rank_steps; ++i) total[i % 2][i / 8][i / 2 % 4] += part[i % 2][i / 8][i / 2 % 4];
    }

    __device__ __forceinline__ void store(float* piece, long long top, long long rows) const {
#pragma unroll
        for (int j = 0; j < 8 * rank_steps; ++j) {
            const int half = j % 2, r = j / 8, i = j / 2 % 4, x = 8 * r + 2 * t + i % 2;
            const long long y = top + row + 2 * half + i / 2;
            if (y < rows && x < k) piece[y * k + x] = total[half][r][i];
        }
    }
};

#else

// Older GPUs have no TF32, so each thread takes a row, and reads B where it lies.
struct Share {
    float own_a[k], total[k] = {};
    const float *next_b, *own_b;

    __device__ __forceinline__ Share(Matrix a, unsigned top) {
        for (int r = 0; r < k; ++r) own_a[r] = row_of(a, top + threadIdx.x)[r];
    }

    __device__ __forceinline__ void read_next(Matrix b, unsigned left) { next_b = row_of(b, left); }
    __device__ __forceinline__ void write_next(Tile&) { own_b = next_b; }

    template <bool transposed>
    __device__ __forceinline__ void add(const Tile& tile, unsigned columns_inside) {
        float part[k] = {};
        for (unsigned x = 0; x < min(columns_inside, unsigned(tile_columns)); ++x) {
            float estimate = 0;
            for (int r = 0; r < k; ++r) estimate += own_a[r] * __ldg(own_b + x * k + r);
            const float v =
                tile.v[transposed ? place_in_tile<true>(x, threadIdx.x) : place_in_tile<false>(threadIdx.x, x)];
            const float weight = f(v, estimate);
            for (int r = 0; r < k; ++r) part[r] += weight * __ldg(own_b + x * k + r);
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
__device__ __forceinline__ void walk(Tile* tiles, Matrix v, Matrix a, Matrix b, float* piece) {
    const long long count = (b.rows + tile_columns - 1) / tile_columns;
    // The last block overlaps the one before it, and writes the same values there.
    const unsigned top = min(blockIdx.x * tile_rows, max(a.rows, unsigned(tile_rows)) - tile_rows);
    const unsigned first = count * blockIdx.y / gridDim.y, last = count * (blockIdx.y + 1) / gridDim.y;
    Share share(a, top);
    const auto start_tile = [&](unsigned number) {
        const unsigned left = number * tile_columns;
        fetch<transposed>(tiles[number % 2], v, transposed ? left : top, transposed ? top : left);
    };
    start_tile(first);
    share.read_next(b, first * tile_columns);
#pragma unroll 1
    for (unsigned number = first; number < last; ++number) {
        share.write_next(tiles[number % 2]);
        // After this, every warp is also done with the other tile.
        finish_copies();
        if (number + 1 < last) start_tile(number + 1);
        share.read_next(b, (number + 1) * tile_columns);
        share.add<transposed>(tiles[number % 2], b.rows - number * tile_columns);
    }
    share.store(piece, top, a.rows);
}

__global__ void weighted_pieces(const float* v, const float* a, const float* b, int transposed, float* pieces,
                                long long p, long long q, long long n, long long m) {
    __shared__ Tile tiles[2];
    float* piece = pieces + blockIdx.y * n * k;
    const Matrix whole{v, unsigned(p), unsigned(q)}, own{a, unsigned(n), k}, other{b, unsigned(m), k};
    transposed ? walk<true>(tiles, whole, own, other, piece) : walk<false>(tiles, whole, own, other, piece);
}
