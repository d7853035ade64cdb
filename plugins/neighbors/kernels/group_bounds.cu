// _group_bounds of functions.kiln, with no product stored. A warp keeps the directions of its points in registers, and
// the queries' directions pass through shared memory.
//
// With g = lane / 4 and t = lane % 4, a thread gives the tensor cores columns 2t and 2t + 1 of each eight of a tile's
// point g. It gets back the products of the tile's points 2t and 2t + 1 with queries g and g + 8.

constexpr unsigned whole_warp = ~0U;
constexpr float reach = 128;
constexpr int block_threads = 128, eights = (d + 15) / 16 * 2, tiles = d <= 128 ? 8 : d <= 256 ? 4 : 2;
constexpr int own_points = 2 * tiles, warp_points = 8 * tiles, batch = 8 * tiles;
// In eights of float16. Neighbouring rows lie in different banks.
constexpr int pitch = eights + 1;

__device__ __forceinline__ unsigned as_halves(float first, float second) {
    unsigned both;
    asm("{ .reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }"
        : "=r"(both)
        : "f"(first), "f"(second));
    return both;
}

__device__ __forceinline__ void multiply_add(float (&c)[4], uint4 a, unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
#else
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, %1, %2, %3};"
#endif
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

// Deals 16 x 16 numbers out as multiply_add takes them. A lane points to half `lane / 16` of row `lane % 16`.
__device__ __forceinline__ uint4 square_at(const uint4* half_row) {
    uint4 a;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a.x), "=r"(a.y), "=r"(a.z), "=r"(a.w)
                 : "r"(unsigned(__cvta_generic_to_shared(half_row))));
    return a;
}

// Zeros fill each row up, and the last query stands in for those past it.
__device__ __forceinline__ void start_batch(uint4* to, const unsigned short* directions, int first, int count) {
#pragma unroll
    for (unsigned done = 0; done < batch * eights; done += block_threads) {
        const int row = (done + threadIdx.x) / eights, eight = (done + threadIdx.x) % eights;
        if (batch * eights % block_threads != 0 && row >= batch) break;
        const bool is_inside = 8 * eight < wide;
        const auto* from = reinterpret_cast<const uint4*>(directions + min(first + row, count - 1) * int(wide));
#if __CUDA_ARCH__ >= 800
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                         unsigned(__cvta_generic_to_shared(to + row * pitch + eight))),
                     "l"(from + (is_inside ? eight : 0)), "r"(is_inside ? 16 : 0));
#else
        to[row * pitch + eight] = is_inside ? from[eight] : uint4{};
#endif
    }
}

__device__ __forceinline__ void finish_batch() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

__device__ __forceinline__ float2 pair_of(const float* row, int eight) {
    const int first = threadIdx.x % 4 * 2;
    const float* const pair = row + first + 8 * eight;
    const auto is_inside = [&](int i) { return 8 * eight + 8 <= d || 8 * eight + first + i < d; };
    if (d % 2 == 0) return is_inside(0) ? __ldg(reinterpret_cast<const float2*>(pair)) : float2{};
    return {is_inside(0) ? __ldg(pair) : 0, is_inside(1) ? __ldg(pair + 1) : 0};
}

// Gives the point's length.
__device__ __forceinline__ float read_direction(unsigned (&direction)[eights], const float* point,
                                                const float* origin) {
    float2 moved[eights];
    float squares = 0;
#pragma unroll
    for (int i = 0; i < eights; ++i) {
        const float2 a = pair_of(point, i), b = pair_of(origin, i);
        moved[i] = {a.x - b.x, a.y - b.y};
        squares += moved[i].x * moved[i].x + moved[i].y * moved[i].y;
    }
    for (int gap = 1; gap < 4; gap *= 2) squares += __shfl_xor_sync(whole_warp, squares, gap);
    // Exact roots and quotients have branches, which would keep the next point's loads waiting.
    squares = fmaxf(squares, 0x1p-126f);
    const float inverse = rsqrtf(squares), scale = reach * inverse;
#pragma unroll
    for (int i = 0; i < eights; ++i) direction[i] = as_halves(moved[i].x * scale, moved[i].y * scale);
    return squares * inverse;
}

__global__ void __launch_bounds__(block_threads, 2)
    group_bounds(const float* points, const float* origin, const float* lengths, const unsigned short* directions,
                 float share, float* bounds, long long groups, long long m) {
    __shared__ uint4 queries[2][batch * pitch];
    const unsigned lane = threadIdx.x % 32, g = lane / 4, t = lane % 4, count = unsigned(m);
    const long long first_point = (blockIdx.x * (block_threads / 32LL) + threadIdx.x / 32) * warp_points;
    start_batch(queries[0], directions, 0, count);

    // The points are dealt to the tiles so that those whose products a thread gets are consecutive.
    unsigned own[tiles][eights];
    float p[own_points];
#pragma unroll
    for (int tile = 0; tile < tiles; ++tile) {
        const long long point = min(first_point + g / 2 * own_points + 2 * tile + g % 2, groups * size - 1);
        const float length = read_direction(own[tile], points + point * d, origin);
        for (int i = 0; i < 2; ++i) p[2 * tile + i] = __shfl_sync(whole_warp, length, 8 * t + 4 * i);
    }

    constexpr int run = size < own_points ? size : own_points, sharers = size / run;
    const long long first_group = (first_point + t * own_points) / size;
    const int own_groups = t % sharers == 0 ? int(min(groups - first_group, (long long)own_points)) : 0;
    float* const own_bounds = bounds + first_group * m;
    const float factor = 2 / (reach * reach * share);
    for (unsigned first = 0; first < count; first += 16) {
        // After this, every warp is also done with the batch that the next copy overwrites.
        if (first % batch == 0) {
            finish_batch();
            if (first + batch < count) start_batch(queries[(first / batch + 1) % 2], directions, first + batch, count);
        }
        const float q[2] = {__ldg(lengths + min(first + g, count - 1)), __ldg(lengths + min(first + g + 8, count - 1))};
        const uint4* const row = queries[first / batch % 2] + (first % batch + lane % 16) * pitch + lane / 16;
        float products[tiles][4] = {};
#pragma unroll
        for (int i = 0; i < eights; i += 2) {
            const uint4 square = square_at(row + i);
#pragma unroll
            for (int tile = 0; tile < tiles; ++tile)
                multiply_add(products[tile], square, own[tile][i], own[tile][i + 1]);
        }
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const unsigned query = first + g + 8 * half;
            const auto bound = [&](int i) {
                return p[i] * (p[i] - factor * q[half] * products[i / 2][2 * half + i % 2]);
            };
#pragma unroll
            for (int group = 0; group < own_points / run; ++group) {
                float least = bound(group * run);
#pragma unroll
                for (int i = 1; i < run; ++i) least = fminf(least, bound(group * run + i));
#pragma unroll
                for (int gap = 1; gap < sharers; gap *= 2)
                    least = fminf(least, __shfl_xor_sync(whole_warp, least, gap));
                if (group < own_groups && query < count)
                    own_bounds[group * count + query] = share * (least + q[half] * q[half]);
            }
        }
    }
}
