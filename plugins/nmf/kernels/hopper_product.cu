// f(V, A B') B on Hopper, for float32 and a rank k of at most 32, at the speed at which V can be read. A block takes up
// to 192 rows of V and a piece of its columns, 32 at a time. One thread fetches tiles of V into a ring, three warps
// split tiles of B for the tensor cores, and three groups of four warps multiply.
//
// A product of two numbers is that of their TF32 parts, plus the rest, which is 2,048 times smaller, in bfloat16.

constexpr int tile_columns = 32, stages = 5, operand_stages = 4, multiplying_warps = 12, splitting_warps = 3;
// A tile has a box from each tensor map. Boxes are wider than the tile, since a map may start before its rows do. These
// widths also spread a warp's reads over the banks, as the copy engine does for a width of 32.
constexpr int box_width = 36, transposed_box_width = 200, box_size = 48 * 36;

struct Split {
    unsigned high, rest;
};

// A matrix as the tensor cores read it: eight fours along the sum, for each of 32 results.
struct Operand {
    uint4 high[8][32], rest[8][32];
};

struct Operands {
    Operand for_estimate, for_product;
};

using Tile = float[4 * box_size];

struct Matrix {
    const float* data;
    unsigned rows, columns;

    __device__ __forceinline__ unsigned long long start_of(unsigned row) const {
        return (unsigned long long)row * columns;
    }
};

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
    return unsigned(__cvta_generic_to_shared(pointer));
}

struct Barrier {
    unsigned long long state;

    __device__ __forceinline__ void expect(unsigned arrivals) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
    }
    __device__ __forceinline__ void arrive_as_warp() {
        __syncwarp();
        if (threadIdx.x % 32 == 0)
            asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
    }
    __device__ __forceinline__ void arrive_after(unsigned bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                     : "memory");
    }
    __device__ __forceinline__ void await(unsigned lap) {
        asm volatile(
            "{ .reg .pred over; again: mbarrier.try_wait.parity.shared.b64 over, [%0], %1; @!over bra again; }" ::"r"(
                shared_address(this)),
            "r"(lap % 2)
            : "memory");
    }
};

// Where a splitting warp gets its rows of B.
struct Inbox {
    alignas(16) float rows[2][tile_columns * 32];
    Barrier fetched[2];
};

struct alignas(1024) Ring {
    Tile tiles[stages];
    Operands operands[operand_stages];
    Inbox inboxes[splitting_warps];
    Barrier fetched[stages], split[stages], used[stages];
};

__device__ __forceinline__ void await(Barrier (&barriers)[stages], unsigned tile) {
    barriers[tile % stages].await(tile / stages);
}

// A block's share of the work.
struct Task {
    Matrix a, b;
    bool transposed;
    // The block after the last takes B' and a row of ones in the place of f's values.
    bool finds_moments;
    unsigned most_rows, top, height, first_column, tiles;

    __device__ __forceinline__ Task(Matrix a, Matrix b, bool is_transposed, unsigned most_rows)
        : a(a), b(b), most_rows(most_rows) {
        const unsigned long long count = (b.rows + tile_columns - 1) / tile_columns;
        const unsigned first = count * blockIdx.y / gridDim.y;
        first_column = first * tile_columns;
        tiles = count * (blockIdx.y + 1) / gridDim.y - first;
        finds_moments = blockIdx.x * most_rows >= a.rows;
        transposed = is_transposed || finds_moments;
        top = finds_moments ? 0 : blockIdx.x * most_rows;
        height = finds_moments ? k : min(most_rows, a.rows - top);
    }

    __device__ __forceinline__ bool is_swizzled() const { return !transposed && b.rows % 4 == 0; }
    __device__ __forceinline__ unsigned columns_left(unsigned tile) const {
        return b.rows - first_column - tile * tile_columns;
    }
    // Its column and its row in the tensor maps.
    __device__ __forceinline__ uint2 corner_of(unsigned tile) const {
        const unsigned left = first_column + tile * tile_columns;
        return transposed ? uint2{top, left / 4} : uint2{left, top / 4};
    }
    // The tile's column that comes at a place in the sum.
    __device__ __forceinline__ unsigned column_at(unsigned place) const {
        return transposed ? place % 8 * 4 + place / 8 : place;
    }
};

// V is not read again before the cache has turned over, except where the wide boxes of neighbouring blocks overlap.
__device__ __forceinline__ unsigned long long cache_policy(const Task& task) {
    unsigned long long policy;
    if (!task.transposed)
        asm volatile("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    else
        asm volatile("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(policy));
    return policy;
}

// Keeps the memory busy while the kernel before this one ends.
__device__ __forceinline__ void prefetch_first_tiles(const Task& task, const TensorMaps& maps) {
    for (unsigned number = 0; number < min(task.tiles, unsigned(stages)) && !task.finds_moments; ++number) {
        const uint2 corner = task.corner_of(number);
#pragma unroll
        for (int box = 0; box < 4; ++box)
            asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global.L2::cache_hint [%0, {%1, %2}], %3;" ::"l"(
                             maps.of_rows[box]),
                         "r"(corner.x), "r"(corner.y), "l"(cache_policy(task)));
    }
}

__device__ __forceinline__ void fetch_tiles(Ring& ring, const Task& task, const TensorMaps& maps) {
    // With more wide boxes, the blocks drift apart, and the memory is slower.
    const unsigned most_under_way = task.transposed ? 3 : stages;
    const unsigned long long policy = cache_policy(task);
    const unsigned width = task.is_swizzled() ? 32 : box_width;
    const unsigned bytes = 4 * (task.transposed ? tile_columns * transposed_box_width : task.most_rows * width);
    const unsigned step = task.transposed ? 8 * transposed_box_width : 48 * width;
#pragma unroll 1
    for (unsigned number = 0; number < task.tiles; ++number) {
        const uint2 corner = task.corner_of(number);
        if (number >= stages) await(ring.used, number - stages);
        if (number >= most_under_way) await(ring.fetched, number - most_under_way);
        ring.fetched[number % stages].arrive_after(bytes);
#pragma unroll
        for (int box = 0; box < 4; ++box)
            asm volatile(
                "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1, "
                "{%2, %3}], [%4], %5;" ::"r"(shared_address(ring.tiles[number % stages] + box * step)),
                "l"(maps.of_rows[box]), "r"(corner.x), "r"(corner.y),
                "r"(shared_address(ring.fetched + number % stages)), "l"(policy)
                : "memory");
    }
}

// The halves of `rest` meet their opposites in the other operand.
template <bool is_left>
__device__ __forceinline__ Split split(float x) {
    const float high = __uint_as_float((__float_as_uint(x) + 0x1000) & 0xffffe000), low = x - high;
    unsigned rest;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(rest) : "f"(is_left ? low : high), "f"(is_left ? x : low));
    return {__float_as_uint(high), rest};
}

__device__ __forceinline__ void put(Operand& operand, unsigned four, unsigned result, float4 x) {
    const Split parts[4] = {split<false>(x.x), split<false>(x.y), split<false>(x.z), split<false>(x.w)};
    operand.high[four][result] = {parts[0].high, parts[1].high, parts[2].high, parts[3].high};
    operand.rest[four][result] = {parts[0].rest, parts[1].rest, parts[2].rest, parts[3].rest};
}

__device__ __forceinline__ void fetch_rows(Inbox& inbox, const Task& task, unsigned number) {
    if (number >= task.tiles || threadIdx.x % 32 != 0) return;
    const unsigned half = number / splitting_warps % 2;
    // B's end is rounded up to 16 bytes, as its start is aligned to them.
    const unsigned bytes = (min(task.columns_left(number), unsigned(tile_columns)) * k + 3) / 4 * 16;
    inbox.fetched[half].arrive_after(bytes);
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                     shared_address(inbox.rows[half])),
                 "l"(task.b.data + task.b.start_of(task.first_column + number * tile_columns)), "r"(bytes),
                 "r"(shared_address(inbox.fetched + half))
                 : "memory");
}

// Results are numbered so that a thread that multiplies gets every fourth place, and eight neighbours of the rank.
template <bool multiplies>
__device__ __forceinline__ void split_tiles(Ring& ring, const Task& task, unsigned first) {
    Inbox& inbox = ring.inboxes[first];
    const unsigned lane = threadIdx.x % 32, own = lane % 8;
    // A lane takes a four of the rank from each of these rows, on a diagonal that spreads them over the banks.
    const unsigned start_for_estimate = task.column_at(own % 2 * 4 + own / 2) * k,
                   start_for_product = task.column_at(lane / 8 * 4) * k;
    fetch_rows(inbox, task, first);
#pragma unroll 1
    for (unsigned number = first; number < task.tiles; number += splitting_warps) {
        const unsigned turn = number / splitting_warps;
        float* const rows = inbox.rows[turn % 2];
        Operands& to = ring.operands[number % operand_stages];
        const auto read = [&](unsigned start, unsigned four) {
            const unsigned r = 4 * four;
            const float* const x = rows + start + r;
            if (k % 4 == 0) return r < k ? *reinterpret_cast<const float4*>(x) : float4{};
            return float4{r < k ? x[0] : 0, r + 1 < k ? x[1] : 0, r + 2 < k ? x[2] : 0, r + 3 < k ? x[3] : 0};
        };
        fetch_rows(inbox, task, number + splitting_warps);
        inbox.fetched[turn % 2].await(turn / 2);
        if (task.columns_left(number) < tile_columns) {
            for (unsigned i = task.columns_left(number) * k + lane; i < tile_columns * k; i += 32) rows[i] = 0;
            __syncwarp();
        }
        if (number >= operand_stages) await(ring.used, number - operand_stages);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const unsigned group = 4 * half + lane / 8, four = (own + group) % 8;
            float4 along[4], x[4];
#pragma unroll
            for (int j = 0; j < 4; ++j) {
                along[j] = read(start_for_estimate + task.column_at(8 * j) * k, four);
                x[j] = read(start_for_product + task.column_at(16 * half + j) * k, own);
            }
#pragma unroll
            for (int j = 0; j < 4 * f_reads[1]; ++j) put(to.for_estimate, four, 8 * j + own, along[j]);
            if constexpr (!multiplies) continue;
            put(to.for_product, group, own, {x[0].x, x[1].x, x[2].x, x[3].x});
            put(to.for_product, group, own + 8, {x[0].y, x[1].y, x[2].y, x[3].y});
            put(to.for_product, group, own + 16, {x[0].z, x[1].z, x[2].z, x[3].z});
            put(to.for_product, group, own + 24, {x[0].w, x[1].w, x[2].w, x[3].w});
#pragma unroll
            for (int j = 0; j < 4 && task.finds_moments; ++j)
                reinterpret_cast<float4*>(ring.tiles[number % stages] + (4 * group + j) * transposed_box_width)[own] =
                    x[j];
        }
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        ring.split[number % stages].arrive_as_warp();
    }
}

// What a thread holds of a product or of its left operand: eight entries of each of two rows.
template <class T>
using Fragment = T[2][8];

#define MULTIPLY(form, more, part)                                                                                 \
    asm volatile("wgmma.mma_async.sync.aligned." form                                                              \
                 " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15}, {%16, %17, %18, %19}, " \
                 "%20, 1, 1, 1" more ";"                                                                           \
                 : "+f"(c[0][0]), "+f"(c[0][1]), "+f"(c[1][0]), "+f"(c[1][1]), "+f"(c[0][2]), "+f"(c[0][3]),       \
                   "+f"(c[1][2]), "+f"(c[1][3]), "+f"(c[0][4]), "+f"(c[0][5]), "+f"(c[1][4]), "+f"(c[1][5]),       \
                   "+f"(c[0][6]), "+f"(c[0][7]), "+f"(c[1][6]), "+f"(c[1][7])                                      \
                 : "r"(a[0][i].part), "r"(a[1][i].part), "r"(a[0][i + 1].part), "r"(a[1][i + 1].part),             \
                   "l"(strides + (start + unsigned(b.part[i] - b.high[0]))))

// Keeps the compiler from moving a use of c across the start or the end of a product.
__device__ __forceinline__ void pin(Fragment<float>& c) {
#pragma unroll
    for (int i = 0; i < 16; ++i) asm volatile("" : "+f"(c[i / 8][i % 8])::"memory");
}

// Tensor cores round towards zero, so they make only short sums, and take the small terms first.
__device__ __forceinline__ void start_product(Fragment<float>& c, Fragment<Split>& a, const Operand& b) {
    // The descriptor counts in 16 bytes: the start, the step along the sum, and the step for eight results.
    constexpr unsigned long long strides = 8ULL << 32;
    const unsigned start = shared_address(&b) / 16 + (sizeof b.high[0] / 16 << 16);
#pragma unroll
    for (int i = 0; i < 16; ++i) {
        c[i / 8][i % 8] = 0;
        asm volatile("" : "+r"(a[i / 8][i % 8].high), "+r"(a[i / 8][i % 8].rest));
    }
    pin(c);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int i = 0; i < 8; i += 2) MULTIPLY("m64n32k16.f32.bf16.bf16", ", 0", rest);
#pragma unroll
    for (int i = 0; i < 8; i += 2) MULTIPLY("m64n32k8.f32.tf32.tf32", "", high);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void finish_product(Fragment<float>& c) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin(c);
}

// A thread that multiplies has two rows, and from each tile every fourth place. A warp reads from one box at a time.
__device__ __forceinline__ unsigned own_row(const Task& task, int which) {
    const unsigned warp = threadIdx.x / 32, within = threadIdx.x % 32 / 4;
    return task.transposed ? 16 * warp + 8 * which + within : warp / 2 * 32 + 4 * within + warp % 2 * 2 + which;
}

struct Share {
    Fragment<Split> own_a;
    // Where its rows start in a tile. Past the last row, it takes that one again.
    unsigned starts[2];

    __device__ __forceinline__ explicit Share(const Task& task) {
        const unsigned place = threadIdx.x % 4;
#pragma unroll
        for (int y = 0; y < 2; ++y) {
            const unsigned row = min(own_row(task, y), task.height - 1), line = row % 4 * 48 + row / 4;
            starts[y] = task.transposed      ? place * transposed_box_width + row
                        : task.is_swizzled() ? line * 32 + line % 8 * 4 + place
                                             : line * box_width + row * task.b.rows % 4 + place;
            const float* const from = task.a.data + task.a.start_of(min(task.top + row, task.a.rows - 1)) + place;
#pragma unroll
            for (int i = 0; i < 8 * f_reads[1]; ++i) own_a[y][i] = split<true>(4 * i + place < k ? from[4 * i] : 0);
        }
    }

    template <class Locate>
    __device__ __forceinline__ void read(Fragment<float>& v, const Tile& tile, Locate locate) const {
#pragma unroll
        for (int i = 0; i < 16; ++i)
            asm volatile("ld.shared.f32 %0, [%1];"
                         : "=f"(v[i / 8][i % 8])
                         : "r"(locate(shared_address(tile + starts[i / 8]), i % 8)));
    }

    __device__ __forceinline__ void read(Fragment<float>& v, const Tile& tile, const Task& task) const {
        const unsigned line_length = task.finds_moments ? 0 : task.a.rows;
        if (task.is_swizzled())
            read(v, tile, [](unsigned start, int x) { return start ^ 16 * x; });
        else if (task.transposed)
            read(v, tile, [&](unsigned start, int x) {
                return start + x / 2 * line_length % 4 * 4 + 16 * x * transposed_box_width;
            });
        else
            read(v, tile, [](unsigned start, int x) { return start + 16 * x; });
    }

    __device__ __forceinline__ void weigh(Fragment<float>& weights, Ring& ring, const Task& task, unsigned number) {
        Fragment<float> estimate = {};
        await(ring.split, number);
        if (!task.finds_moments) await(ring.fetched, number);
        if constexpr (f_reads[1]) start_product(estimate, own_a, ring.operands[number % operand_stages].for_estimate);
        read(weights, ring.tiles[number % stages], task);
        if constexpr (f_reads[1]) finish_product(estimate);
        if (task.finds_moments) {
#pragma unroll
            for (int i = 0; i < 16; ++i) weights[i / 8][i % 8] = own_row(task, i / 8) < k ? weights[i / 8][i % 8] : 1;
        } else if (task.columns_left(number) >= tile_columns) {
#pragma unroll
            for (int i = 0; i < 16; ++i) weights[i / 8][i % 8] = f(weights[i / 8][i % 8], estimate[i / 8][i % 8]);
        } else {
#pragma unroll
            for (int i = 0; i < 16; ++i) {
                const bool is_inside = task.column_at(threadIdx.x % 4 + i % 8 * 4) < task.columns_left(number);
                weights[i / 8][i % 8] = is_inside ? f(weights[i / 8][i % 8], estimate[i / 8][i % 8]) : 0;
            }
        }
    }
};

// Calls `use(weights, operand)` for each tile in the threads that multiply, and gives whether this is one of them.
template <bool multiplies, class Use>
__device__ __forceinline__ bool walk(const Task& task, const TensorMaps& maps, Use use) {
    extern __shared__ Ring rings[];
    Ring& ring = rings[0];
    const unsigned busy_warps = (task.height + 63) / 64 * 4;
    if (threadIdx.x < stages) {
        ring.fetched[threadIdx.x].expect(1);
        ring.split[threadIdx.x].expect(1);
        ring.used[threadIdx.x].expect(busy_warps);
    }
    if (threadIdx.x < 2 * splitting_warps) ring.inboxes[threadIdx.x / 2].fetched[threadIdx.x % 2].expect(1);
    if (threadIdx.x < 4) asm volatile("prefetch.tensormap [%0];" ::"l"(maps.of_rows[threadIdx.x]));
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    if (threadIdx.x == 32 * multiplying_warps) prefetch_first_tiles(task, maps);
    if (!await_earlier_work()) return false;

    // From one lane, so that the compiler knows that a warp stays together.
    const unsigned warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
    if (warp >= busy_warps) {
        if (warp > multiplying_warps)
            split_tiles<multiplies>(ring, task, warp - multiplying_warps - 1);
        else if (warp == multiplying_warps && !task.finds_moments && threadIdx.x % 32 == 0)
            fetch_tiles(ring, task, maps);
        return false;
    }
    Share share(task);
#pragma unroll 1
    for (unsigned number = 0; number < task.tiles; ++number) {
        Fragment<float> weights;
        share.weigh(weights, ring, task, number);
        use(weights, ring.operands[number % operand_stages].for_product);
        ring.used[number % stages].arrive_as_warp();
    }
    return true;
}

__device__ __forceinline__ void store_share(float* row, const float (&own)[8]) {
    const unsigned left = threadIdx.x % 4 * 8;
#pragma unroll
    for (int i = 0; i < 2 && k % 4 == 0; ++i)
        if (left + 4 * i < k) reinterpret_cast<float4*>(row + left)[i] = {own[i], own[i + 2], own[i + 4], own[i + 6]};
#pragma unroll
    for (int i = 0; i < 8 && k % 4 != 0; ++i)
        if (left + i < k) row[left + i] = own[i % 4 * 2 + i / 4];
}

#ifdef weighted_pieces

__global__ void __launch_bounds__(512, 1)
    weighted_pieces(const float*, const float* a, const float* b, int transposed, int, int height, float* pieces,
                    float* grams, float* sums, long long, long long, long long n, long long m,
                    const __grid_constant__ TensorMaps maps) {
    Task task({a, unsigned(n), k}, {b, unsigned(m), k}, transposed != 0, height);
    Fragment<float> total = {};
    const auto add_product = [&](const Fragment<float>& weights, const Operand& operand) {
        Fragment<Split> parts;
        Fragment<float> product;
#pragma unroll
        for (int i = 0; i < 16; ++i) parts[i / 8][i % 8] = split<true>(weights[i / 8][i % 8]);
        start_product(product, parts, operand);
        finish_product(product);
#pragma unroll
        for (int i = 0; i < 16; ++i) total[i / 8][i % 8] += product[i / 8][i % 8];
    };
    if (!walk<true>(task, maps, add_product)) return;
#pragma unroll
    for (int y = 0; y < 2; ++y) {
        const unsigned row = own_row(task, y);
        if (row >= task.height + task.finds_moments) continue;
        float* const to = !task.finds_moments ? pieces + (blockIdx.y * n + task.top + row) * k
                          : row < k           ? grams + (blockIdx.y * k + row) * k
                                              : sums + blockIdx.y * k;
        store_share(to, total[y]);
    }
}

#else

__global__ void __launch_bounds__(512, 1)
    summed_pieces(const float*, const float* a, const float* b, int, int height, double* pieces, long long n,
                  long long m, const __grid_constant__ TensorMaps maps) {
    Task task({a, unsigned(n), k}, {b, unsigned(m), k}, false, height);
    double total[2] = {};
    const auto add_up = [&](const Fragment<float>& weights, const Operand&) {
#pragma unroll
        for (int y = 0; y < 2; ++y) {
            const float* const x = weights[y];
            total[y] += ((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7]));
        }
    };
    if (!walk<false>(task, maps, add_up)) return;
#pragma unroll
    for (int y = 0; y < 2; ++y) {
        for (int gap = 1; gap < 4; gap *= 2) total[y] += __shfl_xor_sync(~0U, total[y], gap);
        if (threadIdx.x % 4 == 0 && own_row(task, y) < task.height)
            pieces[blockIdx.y * n + task.top + own_row(task, y)] = total[y];
    }
}

#endif
