// Forward substitution for a few right sides, in one launch. A warp finds 32 unknowns of one side, each in a lane, and
// takes in the earlier ones as other warps publish them. It draws its number, so those have all started.

// The results start as zeros, so a zero is published as -0.
__device__ __forceinline__ double await_unknown(const volatile double* place) {
    double value = *place;
    while (__double_as_longlong(value) == 0) value = *place;
    return value;
}

__global__ void __launch_bounds__(128) substitute(const double* __restrict__ columns, const double* __restrict__ sides,
                                                  double* found, int* drawn, long long n, long long count) {
    const int lane = threadIdx.x % 32, number = __shfl_sync(~0U, lane == 0 ? atomicAdd(drawn, 1) : 0, 0);
    const long long top = number / count * 32, start = number % count * n, row = min(top + lane, n - 1);
    if (top >= n) return;
    const double inverse = 1 / columns[row * n + row];
    double rest = sides[start + row];
    // The square on the diagonal is wanted as soon as the last wait is over.
    __shared__ double squares[4][32][32];
    auto& square = squares[threadIdx.x / 32];
#pragma unroll 8
    for (int j = 0; j < 32; ++j) square[j][lane] = columns[min(top + j, n - 1) * n + row];

    const double* entry = columns + row;
    for (long long left = 0; left < top; left += 32) {
        double entries[32];
#pragma unroll
        for (int j = 0; j < 32; ++j, entry += n) entries[j] = *entry;
        const double known = await_unknown(found + start + left + lane);
        __syncwarp();
        double sums[4] = {};
#pragma unroll
        for (int j = 0; j < 32; ++j) sums[j % 4] += entries[j] * __shfl_sync(~0U, known, j);
        rest -= (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
#pragma unroll
    for (int j = 0; j < 31; ++j) {
        const double known = __shfl_sync(~0U, rest * inverse, j);
        if (lane > j) rest -= square[j][lane] * known;
    }
    const double own = rest * inverse;
    if (top + lane < n) static_cast<volatile double*>(found)[start + row] = own == 0 ? -0.0 : own;
}
