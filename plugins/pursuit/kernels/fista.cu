// fista_update_in_parts of functions.kiln in one pass over memory: a block for each signal, with its row in registers.

constexpr int threads = 256, held = (atoms + threads - 1) / threads;

__global__ void __launch_bounds__(threads)
    fista_update_in_parts(const float* before, const float* high, const float* low, const float* pull, const float* t,
                          const bool* going, const float* enough, float step, float penalty, float* codes,
                          float* next_high, float* next_low, float* next_t, bool* has_settled, long long n) {
    __shared__ float2 partial_sums[threads / 32];
    const long long signal = blockIdx.x, first = signal * atoms + threadIdx.x, first_wide = signal * wide + threadIdx.x;
    const bool moves = going[signal];
    float x[held], z[held], old[held];
#pragma unroll
    for (int i = 0; i < held; ++i) {
        if (i * threads + threadIdx.x >= atoms) continue;
        const long long at = first_wide + i * threads;
        old[i] = before[first + i * threads];
        z[i] = high[at] + low[at];
        x[i] = z[i] + step * pull[at];
    }

    float uphill = 0, movement = 0;
#pragma unroll
    for (int i = 0; i < held; ++i) {
        if (i * threads + threadIdx.x >= atoms) continue;
        x[i] = moves ? prox(x[i], step * penalty) : old[i];
        uphill += (z[i] - x[i]) * (x[i] - old[i]);
        movement += (z[i] - x[i]) * (z[i] - x[i]);
    }
    for (int gap = 16; gap > 0; gap /= 2) {
        uphill += __shfl_down_sync(~0U, uphill, gap);
        movement += __shfl_down_sync(~0U, movement, gap);
    }
    if (threadIdx.x % 32 == 0) partial_sums[threadIdx.x / 32] = {uphill, movement};
    __syncthreads();
    uphill = movement = 0;
    for (const float2 part : partial_sums) {
        uphill += part.x;
        movement += part.y;
    }

    const float now = uphill > 0 ? 1 : t[signal], next = (1 + sqrtf(1 + 4 * now * now)) / 2;
    const float momentum = (now - 1) / next;
#pragma unroll
    for (int i = 0; i < held; ++i) {
        if (i * threads + threadIdx.x >= atoms) continue;
        const long long at = first_wide + i * threads;
        const float point = x[i] + momentum * (x[i] - old[i]), rounded = (point + 8192 * point) - 8192 * point;
        codes[first + i * threads] = x[i];
        next_high[at] = rounded;
        next_low[at] = point - rounded;
    }
    if (atoms + threadIdx.x < wide) next_high[first_wide + atoms] = next_low[first_wide + atoms] = 0;
    if (threadIdx.x == 0) {
        next_t[signal] = next;
        has_settled[signal] = sqrtf(movement) <= step * enough[signal];
    }
}
