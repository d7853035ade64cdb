// f(V, A B') B for float64 and a rank k of at most 32, in one pass over V, on tensor cores. A block takes 64 rows of A,
// 16 to each warp, and a piece of the rows of B, 32 at a time. V goes straight to the registers that need it.
// If f ignores the estimate, the compiler drops the product that makes it.

constexpr int block_threads = 128, block_rows = 64, tile_rows = 32, rank_steps = (k + 7) / 8;

// The four spare columns, and the order of `row_in_eight`, spread both products' reads over the banks.
using Tile = double[tile_rows][8 * rank_steps + 4];

__device__ __forceinline__ int row_in_eight(int n) { return n ^ n / 4; }

// c += a b, for a warp. With g = lane / 4 and t = lane % 4, a thread holds these (row, column) of each:
//     a, 16 x 4: (g, t) (g + 8, t)
//     b,  4 x 8: (t, g)
//     c, 16 x 8: (g, 2t) (g, 2t + 1) (g + 8, 2t) (g + 8, 2t + 1)
__device__ __forceinline__ void mma(double (&c)[4], double upper, double lower, double b) {
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
        : "d"(upper), "d"(lower), "d"(b));
}

__device__ __forceinline__ double load_and_fetch_neighbours(const double* from) {
    double value;
    asm volatile("ld.global.nc.L2::256B.f64 %0, [%1];" : "=d"(value) : "l"(from));
    return value;
}

// Past the last row or the rank, it is zero.
__device__ __forceinline__ void start_copy(Tile& tile, const double* b, int first, int rows) {
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < 8 * rank_steps * tile_rows; i += block_threads) {
        const int row = i / (8 * rank_steps), r = i % (8 * rank_steps);
        const bool is_inside = first + row < rows && r < k;
        asm volatile(
            "cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(unsigned(__cvta_generic_to_shared(&tile[row][r]))),
            "l"(b + (is_inside ? (first + row) * (long long)k + r : 0)), "r"(is_inside ? 8 : 0)
            : "memory");
    }
}

__global__ void __launch_bounds__(block_threads, 3)
    weighted_pieces(const double* v, const double* a, const double* b, int transposed, double* pieces, long long,
                    long long q, long long n, long long m) {
    __shared__ Tile tiles[2];
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4, rows_of_b = int(m);
    const long long top = blockIdx.x * (long long)block_rows + threadIdx.x / 32 * 16 + g;
    const long long count = (m + tile_rows - 1) / tile_rows;
    const int first = int(count * blockIdx.y / gridDim.y), last = int(count * (blockIdx.y + 1) / gridDim.y);
    const int step_in_v = transposed ? int(q) : 1;

    // Past an edge of V, its last row or column is read again.
    const double* own_v[2];
    double own_a[2 * rank_steps][2], total[rank_steps][4] = {}, entries[4][4];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        const long long row = min(top + 8 * half, n - 1);
        own_v[half] = v + row * (transposed ? 1 : q);
#pragma unroll
        for (int s = 0; s < 2 * rank_steps; ++s) own_a[s][half] = 4 * s + t < k ? a[row * k + 4 * s + t] : 0;
    }
    const auto row_of_b = [&](int eight, int i) { return 8 * eight + row_in_eight(2 * t + i % 2); };
    const auto read_entries = [&](int number, int eight) {
#pragma unroll
        for (int i = 0; i < 4; ++i)
            entries[eight][i] = load_and_fetch_neighbours(
                own_v[i / 2] + min(number * tile_rows + row_of_b(eight, i), rows_of_b - 1) * (long long)step_in_v);
    };

    start_copy(tiles[first % 2], b, first * tile_rows, rows_of_b);
#pragma unroll
    for (int eight = 0; eight < 4; ++eight) read_entries(first, eight);
#pragma unroll 1
    for (int number = first; number < last; ++number) {
        asm volatile("cp.async.wait_all;" ::: "memory");
        // After this, every warp is also done with the other tile.
        __syncthreads();
        const int next = min(number + 1, last - 1);
        if (number < next) start_copy(tiles[next % 2], b, next * tile_rows, rows_of_b);
        const Tile& tile = tiles[number % 2];
#pragma unroll
        for (int eight = 0; eight < 4; ++eight) {
            // The estimates, and then in their place the weights.
            double weights[4] = {};
#pragma unroll
            for (int s = 0; s < (k + 3) / 4; ++s)
                mma(weights, own_a[s][0], own_a[s][1], tile[8 * eight + row_in_eight(g)][4 * s + t]);
#pragma unroll
            for (int i = 0; i < 4; ++i)
                weights[i] = number * tile_rows + row_of_b(eight, i) < rows_of_b ? f(entries[eight][i], weights[i]) : 0;
            read_entries(next, eight);
#pragma unroll
            for (int j = 0; j < 2 * rank_steps; ++j) {
                const int i = j / rank_steps, r = j % rank_steps;
                mma(total[r], weights[i], weights[i + 2], tile[row_of_b(eight, i)][8 * r + g]);
            }
        }
    }
#pragma unroll
    for (int j = 0; j < 4 * rank_steps; ++j) {
        const long long row = top + j % 4 / 2 * 8;
        const int r = j / 4 * 8 + 2 * t + j % 2;
        if (row < n && r < k) pieces[(blockIdx.y * n + row) * k + r] = total[j / 4][j % 4];
    }
}
