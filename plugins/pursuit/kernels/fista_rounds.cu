// _fista_rounds of functions.kiln on Hopper. A group of four warps takes 64 signals through all the rounds. In each it
// meets the atoms 32 at a time: their pulls, then their new codes, and then what those add to the fit, which stays in
// registers. The groups of a block share a ring of the dictionary's tiles.
//
// Each operand is scaled by a power of two and split into two float16 parts, which keeps float32's accuracy.

constexpr int stages = 3, tile_atoms = 32, group_signals = 64;

// What the tensor cores read: squares of 8 rows by 8 of the length.
template <int rows>
using Strip = unsigned[rows][4];

struct Tile {
    // The high parts of the atoms, and then the low.
    Strip<2 * tile_atoms> strips[length / 8];
};

struct Residual {
    Strip<group_signals> high[length / 8], low[length / 8];
};

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
    return unsigned(__cvta_generic_to_shared(pointer));
}

struct alignas(128) Ring {
    Tile tiles[stages];
    unsigned long long arrivals[stages];
    unsigned departures[stages];

    __device__ __forceinline__ void fetch(unsigned stage, const Tile* from) {
        asm volatile(
            "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %3; "
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], %3, [%0];" ::"r"(
                shared_address(arrivals + stage)),
            "r"(shared_address(tiles + stage)), "l"(from), "n"(sizeof(Tile))
            : "memory");
    }

    __device__ __forceinline__ const Tile& await(unsigned turn) const {
        asm volatile(
            "{ .reg .pred over; again: mbarrier.try_wait.parity.shared.b64 over, [%0], %1; @!over bra again; }" ::"r"(
                shared_address(arrivals + turn % stages)),
            "r"(turn / stages % 2)
            : "memory");
        return tiles[turn % stages];
    }

    // Gives whether this warp is the last to be done with the tile.
    __device__ __forceinline__ bool leave(unsigned turn) {
        const unsigned warps = blockDim.x / 32;
        return threadIdx.x % 32 == 0 && atomicInc(departures + turn % stages, warps - 1) == warps - 1;
    }
};

// A thread holds 16 of a product's 64 columns for each of two signals. The dictionary is packed in such an order that
// they are runs of four neighbours.
struct Product {
    float c[32];

    __device__ __forceinline__ float& at(int signal, int run, int i) {
        return c[8 * run + i / 2 * 4 + 2 * signal + i % 2];
    }

    // Keeps the compiler from moving a use across the start or the end of a product.
    __device__ __forceinline__ void pin() {
#pragma unroll
        for (float& each : c) asm volatile("" : "+f"(each)::"memory");
    }
};

__device__ __forceinline__ unsigned long long descriptor(const void* start, unsigned along_sum, unsigned across) {
    return (unsigned long long)(across / 16) << 32 | (along_sum / 16 << 16) + shared_address(start) / 16;
}

#define EIGHT(c, i)                                                                                             \
    "+f"(c[i]), "+f"(c[i + 1]), "+f"(c[i + 2]), "+f"(c[i + 3]), "+f"(c[i + 4]), "+f"(c[i + 5]), "+f"(c[i + 6]), \
        "+f"(c[i + 7])
#define MULTIPLY(c, operands, ...)                                                                                    \
    asm volatile(                                                                                                     \
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, " \
        "%13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, " operands   \
        ";"                                                                                                           \
        : EIGHT(c, 0), EIGHT(c, 8), EIGHT(c, 16), EIGHT(c, 24)                                                        \
        : __VA_ARGS__)

__device__ __forceinline__ void start_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ __forceinline__ void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
__device__ __forceinline__ void await_products() { asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory"); }

// The first two runs are with the atoms' high parts, and the others with the low.
__device__ __forceinline__ Product correlate(const Residual& residual, const Tile& tile) {
    Product pull = {};
    pull.pin();
    start_products();
#pragma unroll
    for (int i = 0; i < length / 4; i += 2) {
        const int strip = i % (length / 8);
        MULTIPLY(pull.c, "%32, %33, 1, 1, 1, 0, 0",
                 "l"(descriptor(i == strip ? residual.low[strip] : residual.high[strip], 1024, 128)),
                 "l"(descriptor(tile.strips[strip], 1024, 128)));
    }
    commit_products();
    await_products();
    pull.pin();
    return pull;
}

struct Pair {
    unsigned high, low;
};

__device__ __forceinline__ Pair split(float first, float second) {
    Pair pair;
    float rounded[2];
    asm("{ .reg .f16 a, b; cvt.rn.f16x2.f32 %0, %4, %3; mov.b32 {a, b}, %0; cvt.f32.f16 %1, a; cvt.f32.f16 %2, b; }"
        : "=&r"(pair.high), "=f"(rounded[0]), "=f"(rounded[1])
        : "f"(first), "f"(second));
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair.low) : "f"(first - rounded[0]), "f"(second - rounded[1]));
    return pair;
}

using Fit = Product[length / 64];

__device__ __forceinline__ void start_adding(Fit& fit, Pair (&codes)[2][4], const Tile& tile) {
#pragma unroll
    for (int i = 0; i < 8; ++i) asm volatile("" : "+r"(codes[i / 4][i % 4].high), "+r"(codes[i / 4][i % 4].low));
#pragma unroll
    for (Product& part : fit) part.pin();
    start_products();
#pragma unroll
    for (int i = 0; i < 6 * length / 64; ++i) {
        const int part = i % (length / 64), run = i / (length / 64) % 2, term = i / (length / 64) / 2;
        const auto own = [&](int j) { return term == 0 ? codes[run][j].low : codes[run][j].high; };
        MULTIPLY(fit[part].c, "{%32, %33, %34, %35}, %36, 1, 1, 1, 1", "r"(own(0)), "r"(own(1)), "r"(own(2)),
                 "r"(own(3)), "l"(descriptor(tile.strips[8 * part][(term == 1) * tile_atoms + 16 * run], 128, 1024)));
    }
    commit_products();
}

__device__ __forceinline__ void finish_adding(Fit& fit) {
    await_products();
#pragma unroll
    for (Product& part : fit) part.pin();
}

// A power of two that takes magnitudes up to some size to just under 2^15.
struct Scale {
    int exponent = 15;

    // Four neighbouring threads share a signal.
    __device__ __forceinline__ static Scale for_largest(float own) {
        for (int gap = 1; gap < 4; gap *= 2) own = fmaxf(own, __shfl_xor_sync(~0U, own, gap));
        return {max(__float_as_int(own) >> 23, 15)};
    }
    __device__ __forceinline__ float factor() const { return __int_as_float(268 - exponent << 23); }
    __device__ __forceinline__ float inverse() const { return __int_as_float(exponent - 14 << 23); }
};

__device__ __forceinline__ float total_of_signal(float own) {
    for (int gap = 1; gap < 4; gap *= 2) own += __shfl_xor_sync(~0U, own, gap);
    return own;
}

struct Four {
    float items[4] = {};

    __device__ __forceinline__ void load(const float* from, bool is_real) {
        *this = {};
        asm volatile(
            "{ .reg .pred real; setp.ne.u32 real, %5, 0; @real ld.global.cg.L2::256B.v4.f32 {%0, %1, %2, %3}, [%4]; }"
            : "+f"(items[0]), "+f"(items[1]), "+f"(items[2]), "+f"(items[3])
            : "l"(from), "r"(unsigned(is_real))
            : "memory");
    }
    __device__ __forceinline__ void store(float* to, bool is_real) const {
        asm volatile(
            "{ .reg .pred real; setp.ne.u32 real, %5, 0; @real st.global.v4.f32 [%4], {%0, %1, %2, %3}; }" ::"f"(
                items[0]),
            "f"(items[1]), "f"(items[2]), "f"(items[3]), "l"(to), "r"(unsigned(is_real))
            : "memory");
    }
};

// An array's values in the last two rounds. Each round writes over the older, so that the last one ends in `latest`.
struct History {
    const float *given, *given_earlier;
    float *latest, *earlier;

    __device__ __forceinline__ float* after(int round, int rounds) const {
        return (rounds - round) % 2 ? latest : earlier;
    }
    __device__ __forceinline__ const float* before(int round, int rounds) const {
        return round > 0 ? after(round - 1, rounds) : round == 0 ? given : given_earlier;
    }
};

struct Signal {
    bool is_real, is_going;
    float t, momentum, uphill, movement;
    Scale of_residual, of_fit;
};

__device__ __forceinline__ void sync_group() {
    asm volatile("bar.sync %0, 128;" ::"r"(1 + threadIdx.x / 128) : "memory");
}

__device__ __forceinline__ void publish(Residual& to, Fit& residual, Signal (&signals)[2]) {
    sync_group();
#pragma unroll
    for (int s = 0; s < 2; ++s) {
        float largest = 0;
#pragma unroll
        for (int i = 0; i < length / 4; ++i) largest = fmaxf(largest, fabsf(residual[i / 16].at(s, i / 4 % 4, i % 4)));
        signals[s].of_residual = Scale::for_largest(largest);
        const float factor = signals[s].of_residual.factor();
        const unsigned row = threadIdx.x % 128 / 32 * 16 + 8 * s + threadIdx.x % 32 / 4;
#pragma unroll
        for (int strip = 0; strip < length / 8; ++strip) {
            const float* const two = &residual[strip / 8].at(s, strip / 2 % 4, strip % 2 * 2);
            const Pair pair = split(two[0] * factor, two[1] * factor);
            to.high[strip][row][threadIdx.x % 4] = pair.high;
            to.low[strip][row][threadIdx.x % 4] = pair.low;
        }
    }
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    sync_group();
}

// The fit is kept at the scale of the largest code so far.
__device__ __forceinline__ void make_room(Fit& fit, Signal (&signals)[2], const float (&largest)[2]) {
    const Scale needed[2] = {Scale::for_largest(largest[0]), Scale::for_largest(largest[1])};
    const bool fits =
        needed[0].exponent <= signals[0].of_fit.exponent && needed[1].exponent <= signals[1].of_fit.exponent;
    if (__all_sync(~0U, fits)) return;
#pragma unroll
    for (int s = 0; s < 2; ++s) {
        int& exponent = signals[s].of_fit.exponent;
        // With room to spare, so that this is seldom done.
        const int growth = needed[s].exponent > exponent ? needed[s].exponent + 2 - exponent : 0;
        const float factor = __int_as_float(max(127 - growth, 0) << 23);
#pragma unroll
        for (int i = 0; i < length / 4; ++i) fit[i / 16].at(s, i / 4 % 4, i % 4) *= factor;
        exponent += growth;
    }
}

// Two groups correlate in turn, so that the tensor cores serve one while the other shrinks its codes.
__device__ __forceinline__ void await_turn(unsigned turn) {
    if (blockDim.x == 256 && (threadIdx.x >= 128 || turn > 0))
        asm volatile("bar.sync %0, 256;" ::"r"(3 + threadIdx.x / 128) : "memory");
}

__device__ __forceinline__ void pass_turn(bool is_last) {
    if (blockDim.x == 256 && (threadIdx.x < 128 || !is_last))
        asm volatile("bar.arrive %0, 256;" ::"r"(4 - threadIdx.x / 128) : "memory");
}

// Asks the L2 cache for 32 columns of a warp's rows in two arrays.
__device__ __forceinline__ void prefetch(const float* one, const float* other, long long offset) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"((threadIdx.x % 32 < 16 ? one : other) + offset));
}

__global__ void __launch_bounds__(256, 1)
    fista_rounds(const float*, const unsigned short* packed, const float* unit, const float* y,
                 const float* given_codes, const float* given_earlier_codes, const float* given_misfit,
                 const float* given_earlier_misfit, const float* given_t, const float* given_momentum,
                 const int* given_iterations, const bool* given_going, const float* enough, float step, float penalty,
                 int rounds, float* next_codes, float* earlier_codes, float* next_misfit, float* earlier_misfit,
                 float* t, float* momentum, int* iterations, bool* going, long long atoms, long long,
                 long long tile_count, long long, long long n, long long wide) {
    extern __shared__ Ring rings[];
    Ring& ring = rings[0];
    // From one lane, so that the compiler knows that a warp shares it.
    Residual& residual = reinterpret_cast<Residual*>(rings + 1)[__shfl_sync(~0U, threadIdx.x / 128, 0)];
    const auto* const dictionary = reinterpret_cast<const Tile*>(packed);
    const unsigned tiles = tile_count, turns = rounds * tiles;
    if (threadIdx.x < stages) {
        ring.departures[threadIdx.x] = 0;
        asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async.shared::cta;" ::"r"(
                         shared_address(ring.arrivals + threadIdx.x))
                     : "memory");
        if (threadIdx.x < turns) ring.fetch(threadIdx.x, dictionary + threadIdx.x % tiles);
    }
    __syncthreads();

    const History codes{given_codes, given_earlier_codes, next_codes, earlier_codes};
    const History misfits{given_misfit, given_earlier_misfit, next_misfit, earlier_misfit};
    // The second signal is eight further on.
    const long long first = (long long)blockIdx.x * blockDim.x / 2 + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
    const unsigned left = threadIdx.x % 4 * 4;
    Signal signals[2];
    Fit fit;
#pragma unroll
    for (int s = 0; s < 2; ++s) {
        const long long own = min(first + 8 * s, n - 1);
        signals[s] = {first + 8 * s < n, given_going[own], given_t[own], given_momentum[own]};
        if (signals[s].is_real && left == 0) iterations[own] = given_iterations[own];
#pragma unroll
        for (int run = 0; run < length / 16; ++run) {
            const float4 now = reinterpret_cast<const float4*>(given_misfit + own * length + left)[4 * run];
            const float4 old = reinterpret_cast<const float4*>(given_earlier_misfit + own * length + left)[4 * run];
#pragma unroll
            for (int i = 0; i < 4; ++i)
                fit[run / 4].at(s, run % 4, i) = (&now.x)[i] + signals[s].momentum * ((&now.x)[i] - (&old.x)[i]);
        }
    }

    const float to_move = *unit * step, level = step * penalty;
    const long long prefetched_row = min(first - threadIdx.x % 32 / 4 + threadIdx.x % 16, n - 1);
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
        publish(residual, fit, signals);
#pragma unroll
        for (Product& part : fit) part = {};
#pragma unroll
        for (Signal& signal : signals) signal.uphill = signal.movement = 0, signal.of_fit = {};
        const float *const now = codes.before(round, rounds), *const old = codes.before(round - 1, rounds);
        float* const next = codes.after(round, rounds);
        const auto place = [&](unsigned number, int s, int run) {
            return (first + 8 * s) * wide + number * tile_atoms + left + 16 * run;
        };
        Four x[2][2], earlier[2][2];
        const auto load_codes = [&](unsigned number) {
#pragma unroll
            for (int i = 0; i < 4; ++i)
                earlier[i / 2][i % 2].load(old + place(number, i / 2, i % 2), signals[i / 2].is_real && number < tiles);
#pragma unroll
            for (int i = 0; i < 4; ++i)
                x[i / 2][i % 2].load(now + place(number, i / 2, i % 2), signals[i / 2].is_real && number < tiles);
        };
        load_codes(0);
#pragma unroll 1
        for (unsigned number = 0; number < tiles; ++number) {
            const unsigned turn = round * tiles + number;
            const Tile& tile = ring.await(turn);
            await_turn(turn);
            Product pull = correlate(residual, tile);
            pass_turn(turn + 1 == turns);
            float largest[2] = {};
#pragma unroll
            for (int j = 0; j < 16; ++j) {
                const int s = j / 8, run = j / 4 % 2, i = j % 4;
                Signal& signal = signals[s];
                float& code = x[s][run].items[i];
                const float before = code, z = before + signal.momentum * (before - earlier[s][run].items[i]);
                const float moved =
                    z + (pull.at(s, run, i) + pull.at(s, run + 2, i)) * signal.of_residual.inverse() * to_move;
                const float shrunk = prox(moved, level);
                code = signal.is_going && number * tile_atoms + left + 16 * run + i < unsigned(atoms) ? shrunk : before;
                signal.uphill += (z - code) * (code - before);
                signal.movement += (z - code) * (z - code);
                largest[s] = fmaxf(largest[s], fabsf(code));
            }
            make_room(fit, signals, largest);
            Pair parts[2][4];
#pragma unroll
            for (int j = 0; j < 8; ++j) {
                const float* const two = x[j % 2][j / 4].items + j / 2 % 2 * 2;
                const float factor = signals[j % 2].of_fit.factor();
                parts[j / 4][j % 4] = split(two[0] * factor, two[1] * factor);
            }
            start_adding(fit, parts, tile);
#pragma unroll
            for (int i = 0; i < 4; ++i)
                x[i / 2][i % 2].store(next + place(number, i / 2, i % 2), signals[i / 2].is_real);
            load_codes(number + 1);
            if (const unsigned ahead = number + 2; ahead < tiles)
                prefetch(now, old, prefetched_row * wide + ahead * tile_atoms);
            else if (ahead - tiles < tiles)
                prefetch(next, now, prefetched_row * wide + (ahead - tiles) * tile_atoms);
            if (const unsigned to_go = tiles - 1 - number; to_go < length / 32)
                prefetch(y, misfits.before(round, rounds), prefetched_row * length + 32 * to_go);
            finish_adding(fit);
            if (ring.leave(turn) && turn + stages < turns)
                ring.fetch(turn % stages, dictionary + (number + stages) % tiles);
        }

#pragma unroll
        for (int s = 0; s < 2; ++s) {
            Signal& signal = signals[s];
            const long long own = min(first + 8 * s, n - 1);
            const float now_t = total_of_signal(signal.uphill) > 0 ? 1 : signal.t;
            signal.t = (1 + sqrtf(1 + 4 * now_t * now_t)) / 2;
            signal.momentum = (now_t - 1) / signal.t;
            if (signal.is_real && left == 0) atomicAdd(iterations + own, signal.is_going);
            signal.is_going &= !(sqrtf(total_of_signal(signal.movement)) <= step * enough[own]);
            const long long start = own * length + left;
#pragma unroll
            for (int part = 0; part < length / 64; ++part) {
                Four wanted[4], misfit[4];
#pragma unroll
                for (int run = 0; run < 4; ++run) {
                    wanted[run].load(y + start + 64 * part + 16 * run, signal.is_real);
                    misfit[run].load(misfits.before(round, rounds) + start + 64 * part + 16 * run, signal.is_real);
                }
#pragma unroll
                for (int j = 0; j < 16; ++j) {
                    float &held = fit[part].at(s, j / 4, j % 4), &kept = misfit[j / 4].items[j % 4];
                    const float fresh = wanted[j / 4].items[j % 4] - held * signal.of_fit.inverse() * *unit;
                    held = fresh + signal.momentum * (fresh - kept);
                    kept = fresh;
                }
#pragma unroll
                for (int run = 0; run < 4; ++run)
                    misfit[run].store(misfits.after(round, rounds) + start + 64 * part + 16 * run, signal.is_real);
            }
        }
    }
#pragma unroll
    for (int s = 0; s < 2; ++s) {
        if (!signals[s].is_real || left != 0) continue;
        t[first + 8 * s] = signals[s].t;
        momentum[first + 8 * s] = signals[s].momentum;
        going[first + 8 * s] = signals[s].is_going;
    }
}
