// _update_by_gram of products.kiln. A warp takes eight rows, and each of its lanes holds a column of the Gram matrix.

constexpr int rows_of_warp = 8;

__global__ void __launch_bounds__(128)
    update_by_gram(const float* __restrict__ a, const float* __restrict__ pieces, const float* __restrict__ grams,
                   float l1, float l2, float* __restrict__ updated, long long n) {
    const unsigned own = threadIdx.x % 32;
    const long long top = (4LL * blockIdx.x + threadIdx.x / 32) * rows_of_warp;
    if (!await_earlier_work() || top >= n) return;
    __shared__ __align__(16) float rows[4][rows_of_warp][32];
    auto& own_rows = rows[threadIdx.x / 32];
    float column[k] = {}, old[rows_of_warp], above[rows_of_warp] = {};
#pragma unroll
    for (int i = 0; i < rows_of_warp; ++i) {
        const long long at = min(top + i, n - 1) * k + own % k;
        old[i] = a[at];
#pragma unroll
        for (int piece = 0; piece < count; ++piece) above[i] += pieces[piece * n * k + at];
    }
#pragma unroll
    for (int i = 0; i < count * k; ++i) column[i % k] += grams[i * k + own % k];
#pragma unroll
    for (int i = 0; i < rows_of_warp; ++i) own_rows[i][own] = old[i];
    __syncwarp();
#pragma unroll
    for (int i = 0; i < rows_of_warp; ++i) {
        float below = 0;
#pragma unroll
        for (int r = 0; r < k; ++r) below += own_rows[i][r] * column[r];
        const float next = rule(old[i], above[i], below, l1, l2);
        if (top + i < n && own < k) updated[(top + i) * k + own] = next;
    }
}
