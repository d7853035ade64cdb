// The two products of functions.kiln on Hopper. A block makes 128 x 128 entries of A B', from the float16 parts of
// both. Two groups of four warps take 64 rows of A each, and share a ring of the operands' chunks.

constexpr int side = 128, chunks_in_run = 4, group_threads = 128, multiplying_threads = 2 * group_threads;

// 32 terms of the sum: the high parts and then the low, as four eights for each row.
struct Chunk {
    uint4 parts[2][4][side];
};

// A tile's rows of one operand, from some run on.
struct Operand {
    const Chunk* chunks;
    const float* scales;

    __device__ __forceinline__ Operand(const unsigned short* all_parts, const float* all_scales, long long first_run)
        : chunks(reinterpret_cast<const Chunk*>(all_parts) + first_run * chunks_in_run),
          scales(all_scales + first_run * side) {}
};

__device__ __forceinline__ unsigned in_shared(const void* pointer) {
    return unsigned(__cvta_generic_to_shared(pointer));
}

// A thread holds 32 entries of each of two rows: pairs of neighbours, 8 columns apart.
__device__ __forceinline__ unsigned own_row(int which) {
    return threadIdx.x / 32 * 16 + 8 * which + threadIdx.x % 32 / 4;
}
__device__ __forceinline__ unsigned own_column(int i) { return i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2; }

struct Share {
    float c[64];

    __device__ __forceinline__ float& at(int which, int i) { return c[i / 2 * 4 + 2 * which + i % 2]; }
};

#define FOUR(i) "+f"(share.c[i]), "+f"(share.c[i + 1]), "+f"(share.c[i + 2]), "+f"(share.c[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)

// Of 16 terms. `a` and `b` are addresses in shared memory, over 16.
template <bool adds>
__device__ __forceinline__ void multiply(Share& share, unsigned a, unsigned b) {
    // A descriptor also has the step to the next eight terms, and that to the next eight rows.
    constexpr unsigned long long steps = 8ULL << 32 | side << 16;
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, "
        "%13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, "
        "%35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, "
        "%57, %58, %59, %60, %61, %62, %63}, %64, %65, %66, 1, 1, 0, 0;"
        : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)
        : "l"(steps + a), "l"(steps + b), "n"(int(adds)));
}

// Counts arrivals, and the bytes of copies. Its laps are numbered from 0.
struct Gate {
    unsigned long long state;

    __device__ __forceinline__ void set_up(int arrivals) {
        asm volatile(
            "mbarrier.init.shared.b64 [%0], %1; fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::
                "r"(in_shared(this)),
            "r"(arrivals)
            : "memory");
    }
    __device__ __forceinline__ void await_lap(unsigned lap) const {
        asm volatile(
            "{ .reg .pred open; poll: mbarrier.try_wait.parity.shared.b64 open, [%0], %1; @!open bra poll; }" ::"r"(
                in_shared(this)),
            "r"(lap & 1)
            : "memory");
    }
    __device__ __forceinline__ void open_after(unsigned bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(in_shared(this)), "r"(bytes) : "memory");
    }
    __device__ __forceinline__ void copy(void* to, const void* from, unsigned bytes) {
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                         in_shared(to)),
                     "l"(from), "r"(bytes), "r"(in_shared(this))
                     : "memory");
    }
    __device__ __forceinline__ void copy_to_both_blocks(void* to, const void* from, unsigned bytes) {
        asm volatile(
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], %2, "
            "[%3], 3;" ::"r"(in_shared(to)),
            "l"(from), "r"(bytes), "r"(in_shared(this))
            : "memory");
    }
    // Once for the warp, at this gate in each block of the cluster.
    template <int blocks>
    __device__ __forceinline__ void arrive() {
        if constexpr (blocks == 1)
            asm volatile(
                "{ .reg .pred acts; setp.eq.u32 acts, %1, 0; @acts mbarrier.arrive.shared.b64 _, [%0]; }" ::"r"(
                    in_shared(this)),
                "r"(threadIdx.x % 32)
                : "memory");
        else
            asm volatile(
                "{ .reg .pred acts; .reg .b32 at; setp.lt.u32 acts, %1, 2; @acts mapa.shared::cluster.u32 at, %0, %1; "
                "@acts mbarrier.arrive.shared::cluster.b64 _, [at]; }" ::"r"(in_shared(this)),
                "r"(threadIdx.x % 32)
                : "memory");
    }
};

// With two `blocks` in a cluster, they have the same A, and each fetches half of it for both.
template <int stages, int blocks>
struct alignas(128) Ring {
    // Both are of A, and then of B. A run's scales stay until after its chunks have gone.
    Chunk chunks[stages][2];
    float scales[3][2][side];
    Gate filled[stages], emptied[stages];

    // The threads must then wait for one another.
    __device__ __forceinline__ static Ring& set_up() {
        extern __shared__ Ring rings[];
        for (int stage = 0; stage < stages && threadIdx.x == 0; ++stage) {
            rings->filled[stage].set_up(1);
            rings->emptied[stage].set_up(blocks * multiplying_threads / 32);
        }
        return *rings;
    }

    __device__ __forceinline__ Gate& claim(unsigned number, unsigned bytes) {
        if (number >= stages) emptied[number % stages].await_lap(number / stages - 1);
        filled[number % stages].open_after(bytes);
        return filled[number % stages];
    }

    // By one thread.
    __device__ __forceinline__ void fetch(unsigned number, const Operand& a, const Operand& b) {
        const unsigned run = number / chunks_in_run, half = blockIdx.x % 2;
        const bool starts_run = number % chunks_in_run == 0;
        Gate& gate = claim(number, sizeof chunks[0] + (starts_run ? sizeof scales[0] : 0));
        Chunk* const to = chunks[number % stages];
        if constexpr (blocks == 2)
            gate.copy_to_both_blocks(to->parts[half], a.chunks[number].parts[half], sizeof(Chunk) / 2);
        else
            gate.copy(to, a.chunks + number, sizeof(Chunk));
        gate.copy(to + 1, b.chunks + number, sizeof(Chunk));
        if (!starts_run) return;
        gate.copy(scales[run % 3][0], a.scales + run * side, sizeof scales[0][0]);
        gate.copy(scales[run % 3][1], b.scales + run * side, sizeof scales[0][0]);
    }

    __device__ __forceinline__ const Chunk* await(unsigned number) const {
        filled[number % stages].await_lap(number / stages);
        return chunks[number % stages];
    }

    template <bool adds>
    __device__ __forceinline__ void start_product(Share& share, unsigned number, unsigned group) const {
        // In a cluster, an address has its block's number above it.
        const unsigned first = in_shared(await(number)) % (1 << 18) / 16, a = first + 64 * group,
                       b = first + sizeof(Chunk) / 16;
        constexpr unsigned low = 4 * side, later = 2 * side;
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
        multiply<adds>(share, a + low, b);
        multiply<true>(share, a + low + later, b + later);
        multiply<true>(share, a, b + low);
        multiply<true>(share, a + later, b + low + later);
        multiply<true>(share, a, b);
        multiply<true>(share, a + later, b + later);
        asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    }

    // Tensor cores round towards zero, so they sum one run at a time. `after(i)` follows the use of its chunk i.
    template <class After>
    __device__ __forceinline__ void add_run(Share& total, unsigned run, unsigned group, After after) {
        const unsigned first = run * chunks_in_run;
        const auto leave = [&](int i) {
            emptied[(first + i) % stages].template arrive<blocks>();
            after(i);
        };
        Share share;
        start_product<false>(share, first, group);
#pragma unroll
        for (int i = 1; i < chunks_in_run; ++i) {
            start_product<true>(share, first + i, group);
            asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
            leave(i - 1);
        }
        asm volatile("wgmma.wait_group.sync.aligned 0;" : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)::"memory");
        leave(chunks_in_run - 1);
        const float* const of_a = scales[run % 3][0] + own_row(0);
        const auto* const of_b = reinterpret_cast<const float2*>(scales[run % 3][1] + own_column(0));
#pragma unroll
        for (int j = 0; j < 64; ++j) {
            const int which = j % 2, i = j / 2;
            total.at(which, i) +=
                share.at(which, i) * of_a[8 * which] * (i % 2 ? of_b[i / 2 * 4].y : of_b[i / 2 * 4].x);
        }
    }
};

// From one lane, so that the compiler knows that a warp agrees on it.
__device__ __forceinline__ unsigned own_group() { return __shfl_sync(~0U, threadIdx.x / group_threads, 0); }

#ifdef hidden_tiles

// The samples come in such an order that a thread has eight neighbours from each chunk of H.
__device__ __forceinline__ float4 four_samples(const float* of_tile, int four) {
    return (reinterpret_cast<const float4*>(of_tile) + threadIdx.x % 4 * 2)[four / 2 * 8 + four % 2];
}

// Gives the scale, a power of two that leaves the neuron's largest value just under 2^15.
__device__ __forceinline__ float store_parts(Share& h, int which, Chunk* chunks) {
    float largest = 0;
#pragma unroll
    for (int i = 0; i < 32; ++i) largest = fmaxf(largest, fabsf(h.at(which, i)));
    for (int gap = 1; gap < 4; gap *= 2) largest = fmaxf(largest, __shfl_xor_sync(~0U, largest, gap));
    const int exponent = max(__float_as_int(largest) >> 23, 15);
    const float factor = __int_as_float(268 - exponent << 23);
#pragma unroll
    for (int chunk = 0; chunk < chunks_in_run; ++chunk) {
        unsigned high[4], low[4];
#pragma unroll
        for (int i = 0; i < 4; ++i)
            asm("{ .reg .f16 a, b; .reg .f32 x, y; cvt.rn.f16x2.f32 %0, %3, %2; mov.b32 {a, b}, %0; cvt.f32.f16 x, a; "
                "cvt.f32.f16 y, b; sub.f32 x, %2, x; sub.f32 y, %3, y; cvt.rn.f16x2.f32 %1, y, x; }"
                : "=&r"(high[i]), "=r"(low[i])
                : "f"(h.at(which, 8 * chunk + 2 * i) * factor), "f"(h.at(which, 8 * chunk + 2 * i + 1) * factor));
        __stcs(&chunks[chunk].parts[0][threadIdx.x % 4][own_row(which)], {high[0], high[1], high[2], high[3]});
        __stcs(&chunks[chunk].parts[1][threadIdx.x % 4][own_row(which)], {low[0], low[1], low[2], low[3]});
    }
    return __int_as_float(exponent - 14 << 23);
}

// Two sides at a time. Each of four threads ends with the sum for one of them and one of its neurons.
__device__ __forceinline__ void store_cross(Share& h, const float* sides, int count, float* of_neuron,
                                            long long neurons) {
    const auto fold = [](float first, float second, unsigned gap) {
        const bool keeps_second = threadIdx.x & gap;
        return (keeps_second ? second : first) + __shfl_xor_sync(~0U, keeps_second ? first : second, gap);
    };
#pragma unroll 1
    for (int first = 0; first < count; first += 2) {
        float sums[2][2] = {};
#pragma unroll
        for (int j = 0; j < 16; ++j) {
            const float4 four = four_samples(sides + min(first + j % 2, count - 1) * side, j / 2);
            const float of_side[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
            for (int i = 0; i < 8; ++i) sums[j % 2][i % 2] += h.at(i % 2, j / 2 * 4 + i / 2) * of_side[i / 2];
        }
        const float sum = fold(fold(sums[0][0], sums[0][1], 1), fold(sums[1][0], sums[1][1], 1), 2);
        if (const int own = first + threadIdx.x / 2 % 2; own < count) of_neuron[own * neurons] = sum;
    }
}

// With one run of features, a thread has registers to spare for a second block.
__global__ void __launch_bounds__(multiplying_threads, depth == 1 ? 2 : 1)
    hidden_tiles(const unsigned short* weights, const float* weight_scales, const unsigned short* x,
                 const float* x_scales, const float* bias, const float* centre, const float* sides,
                 unsigned short* parts, float* scales, float* cross, long long tiles, long long runs,
                 long long side_count) {
    constexpr unsigned stages = 3, count = depth * chunks_in_run;
    const unsigned tile = blockIdx.x, run = blockIdx.y, group = own_group();
    auto& ring = Ring<stages, 1>::set_up();
    // The sides follow the last chunk into the ring.
    const auto fetch = [&](unsigned number) {
        const unsigned bytes = side_count * side * sizeof(float);
        if (threadIdx.x == 0 && number < count)
            ring.fetch(number, {weights, weight_scales, tile * depth}, {x, x_scales, run * depth});
        if (threadIdx.x == 0 && number == count)
            ring.claim(number, bytes).copy(ring.chunks[number % stages], sides + run * side_count * side, bytes);
        __syncwarp();
    };
    for (unsigned number = 0; number < stages; ++number) fetch(number);
    const float centres[2] = {centre[tile * side + own_row(0)], centre[tile * side + own_row(1)]};
    Share h;
#pragma unroll
    for (int j = 0; j < 64; ++j) h.at(j % 2, j / 2) = bias[tile * side + own_row(j % 2)];
    __syncthreads();
#pragma unroll 1
    for (unsigned features = 0; features < depth; ++features)
        ring.add_run(h, features, group, [&](int i) { fetch(features * chunks_in_run + i + stages); });

#pragma unroll
    for (int j = 0; j < 64; ++j) h.at(j % 2, j / 2) = activation(h.at(j % 2, j / 2)) - centres[j % 2];
    const float* const own_sides = reinterpret_cast<const float*>(ring.await(count));
#pragma unroll
    for (int j = 0; j < 8; ++j) {
        const float4 four = four_samples(own_sides + (side_count - 1) * side, j);
        const float roots[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int i = 0; i < 8; ++i) h.at(i % 2, 4 * j + i / 2) *= roots[i / 2];
    }

    Chunk* const chunks = reinterpret_cast<Chunk*>(parts) + (tile * runs + run) * chunks_in_run;
    const float own_scales[2] = {store_parts(h, 0, chunks), store_parts(h, 1, chunks)};
    // Four threads have the same two neurons.
    const unsigned which = threadIdx.x % 2;
    if (threadIdx.x % 4 < 2)
        scales[(tile * runs + run) * side + own_row(which)] = which ? own_scales[1] : own_scales[0];
    store_cross(h, own_sides, side_count, cross + (run * side_count * tiles + tile) * side + own_row(which),
                tiles * side);
}

#else

// Which tiles are A and B, for one triangle of the result, in pairs with the same A. A row of odd length gives up its
// first, which is turned over to pair with that of the row two below, or with itself if there is none.
__device__ __forceinline__ uint2 tile_at(unsigned place, unsigned tiles) {
    unsigned row = 0;
    for (; place >= 4 * row + 10; row += 4) place -= 4 * row + 10;
    if (place < 2) return {0, row + 2 < tiles ? row + 2 * place : row};
    for (place -= 2; place >= (row + 1) / 2 * 2; ++row) place -= (row + 1) / 2 * 2;
    return {row, place + (row + 1) % 2};
}

__device__ __forceinline__ void sync_cluster() {
    asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

// The groups take turns at the tensor cores, so that one multiplies while the other adds up its run.
__device__ __forceinline__ void await_turn(unsigned group) {
    asm volatile("bar.sync %0, %1;" ::"r"(1 + group), "n"(multiplying_threads) : "memory");
}
__device__ __forceinline__ void pass_turn(unsigned group) {
    asm volatile("bar.arrive %0, %1;" ::"r"(2 - group), "n"(multiplying_threads) : "memory");
}

// A block takes a tile for a piece of the runs, and writes its mirror image too. A third group does the fetching.
__global__ void __launch_bounds__(3 * group_threads, 1) __cluster_dims__(2)
    gram_pieces(const unsigned short* parts, const float* scales, int, float* pieces, long long tiles, long long runs) {
    const uint2 tile = tile_at(blockIdx.x, tiles);
    const long long first = runs * blockIdx.y / gridDim.y;
    const unsigned count = runs * (blockIdx.y + 1) / gridDim.y - first, group = own_group();
    auto& ring = Ring<6, 2>::set_up();
    sync_cluster();
    if (group == 2) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
        const Operand a(parts, scales, tile.x * runs + first), b(parts, scales, tile.y * runs + first);
#pragma unroll 1
        for (unsigned number = 0; number < count * chunks_in_run && threadIdx.x == multiplying_threads; ++number)
            ring.fetch(number, a, b);
        __syncwarp();
        return sync_cluster();
    }
    asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
    if (group == 1) pass_turn(group);
    // In two levels, so that neither float32 sum is long.
    constexpr unsigned runs_in_stretch = 32;
    Share total = {};
#pragma unroll 1
    for (unsigned start = 0; start < count; start += runs_in_stretch) {
        Share stretch = {};
#pragma unroll 1
        for (unsigned run = start; run < min(start + runs_in_stretch, count); ++run) {
            await_turn(group);
            ring.add_run(stretch, run, group, [&](int i) {
                // With a chunk still to start, so that the tensor cores never wait for the change.
                if (i == 1 && (group == 0 || run + 1 < count)) pass_turn(group);
            });
        }
#pragma unroll
        for (int j = 0; j < 64; ++j) total.c[j] += stretch.c[j];
    }
    const long long neurons = tiles * side, row = tile.x * side + own_row(0), column = tile.y * side + own_column(0);
    float* const piece = pieces + blockIdx.y * neurons * neurons;
    float *const own = piece + row * neurons + column, *const mirrored = piece + column * neurons + row;
#pragma unroll
    for (int j = 0; j < 64; ++j) {
        const int down = j % 2 * 8, across = j / 4 * 8 + j / 2 % 2;
        if (tile.x != tile.y || column + across <= row + down)
            own[down * neurons + across] = mirrored[across * neurons + down] = total.at(j % 2, j / 2);
    }
    // The other block may still be arriving at this one's gates.
    sync_cluster();
}

#endif
