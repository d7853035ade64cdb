#include <cub/device/device_radix_sort.cuh>

#include "expr/prelude/types.h"
#include "runtime/cuda/ordering.hpp"

namespace kiln::runtime {
namespace {

using expr::DType;
using prelude::i64, prelude::u32, prelude::u64;

constexpr int block = 256, warp = 32;

cudaStream_t stream_of(const Ordering& job) { return static_cast<cudaStream_t>(job.stream); }

template <class Work>
__global__ void each(i64 count, Work work) {
    for (i64 i = i64(blockIdx.x) * block + threadIdx.x; i < count; i += i64(gridDim.x) * block) work(i);
}

template <class Work>
void for_each(const Ordering& job, i64 count, Work work, i64 most_blocks = 1 << 20) {
    each<<<unsigned(std::min((count + block - 1) / block, most_blocks)), block, 0, stream_of(job)>>>(count, work);
}

template <class T>
T* room(const Ordering& job) {
    return static_cast<T*>(job.allocate(job.count * sizeof(T)));
}

// CUB is called once to ask for room, and again with it.
template <class Call>
void with_room(const Ordering& job, Call call) {
    std::size_t bytes = 0;
    call(nullptr, bytes);
    call(job.allocate(bytes), bytes);
}

int bits_for(i64 largest) { return 64 - __builtin_clzll(u64(largest) | 1); }

// Positions, sorted stably by 64-bit keys. One kind of pair serves every job, which keeps the build short.
struct Pairs {
    explicit Pairs(const Ordering& job)
        : job(job), keys(room<u64>(job), room<u64>(job)), positions(room<i64>(job), room<i64>(job)) {}

    void sort(int bits) {
        with_room(job, [&](void* work, std::size_t& bytes) {
            cub::DeviceRadixSort::SortPairs(work, bytes, keys, positions, job.count, 0, bits, stream_of(job));
        });
    }

    const Ordering& job;
    cub::DoubleBuffer<u64> keys;
    cub::DoubleBuffer<i64> positions;
};

// Unsigned integers in the order of the keys, with both zeros alike and every NaN last.
__device__ u64 rank_of(int key) { return u32(key) ^ 0x80000000U; }
__device__ u64 rank_of(i64 key) { return u64(key) ^ 1ULL << 63; }
__device__ u64 rank_of(u64 key) { return key; }
__device__ u64 rank_of(float key) {
    return key != key ? ~0U : key < 0 ? ~__float_as_uint(key) : __float_as_uint(key) | 1U << 31;
}
__device__ u64 rank_of(double key) {
    return key != key ? ~0ULL : key < 0 ? ~u64(__double_as_longlong(key)) : u64(__double_as_longlong(key)) | 1ULL << 63;
}

// CUB puts a NaN whose sign bit is set first. If there are any, they are moved to the end.
template <class T>
void sort_floats(const Ordering& job) {
    T* const sorted = static_cast<T*>(job.result);
    const i64 count = job.count;
    std::size_t bytes = 0;
    // CUB is a little quicker with a count of 32 bits.
    const auto sort_in = [&](void* work) {
        const T* const keys = static_cast<const T*>(job.keys);
        if (sizeof(T) == 4 && count == int(count))
            cub::DeviceRadixSort::SortKeys(work, bytes, keys, sorted, int(count), 0, 8 * sizeof(T), stream_of(job));
        else
            cub::DeviceRadixSort::SortKeys(work, bytes, keys, sorted, count, 0, 8 * sizeof(T), stream_of(job));
    };
    sort_in(nullptr);
    T* const spare = static_cast<T*>(job.allocate(std::max<std::size_t>(bytes, count * sizeof(T))));
    sort_in(spare);

    i64* const misplaced = static_cast<i64*>(job.allocate(sizeof(i64)));
    for_each(job, 1, [=] __device__(i64) {
        i64 low = 0;
        for (i64 high = isnan(sorted[0]) ? count : 0; low < high;) {
            const i64 middle = (low + high) / 2;
            if (isnan(sorted[middle]) && signbit(sorted[middle]))
                low = middle + 1;
            else
                high = middle;
        }
        *misplaced = low;
    });
    constexpr i64 threads = 256 * block;
    for_each(job, threads, [=] __device__(i64 first) {
        for (i64 i = first; *misplaced > 0 && i < count; i += threads) spare[i] = sorted[(i + *misplaced) % count];
    });
    for_each(job, threads, [=] __device__(i64 first) {
        for (i64 i = first; *misplaced > 0 && i < count; i += threads) sorted[i] = spare[i];
    });
}

// A key's rank and its place in the row, which make it differ from all others.
template <int key_bytes>
struct Entry {
    __device__ Entry(u64 rank, u32 place) : both(rank << 32 | place) {}
    __device__ bool operator<(Entry other) const { return both < other.both; }
    __device__ u32 place() const { return u32(both); }

    u64 both;
};

template <>
struct Entry<8> {
    __device__ Entry(u64 rank, u32 place) : high(u32(rank >> 32)), rest(u32(rank)), own_place(place) {}
    __device__ u64 rank() const { return u64(high) << 32 | rest; }
    __device__ bool operator<(Entry other) const {
        return rank() < other.rank() || (rank() == other.rank() && own_place < other.own_place);
    }
    __device__ u32 place() const { return own_place; }

    u32 high, rest, own_place;
};

// As many of the widest entries as fit in a block's shared memory.
constexpr int longest_short_row = 4096;

// Batcher's bitonic network. A block takes a `tile` of rows, each padded to 2^bits.
template <class T>
__global__ void sort_in_tiles(const T* given, T* sorted, std::int64_t* order, i64 rows, int length, int bits,
                              int tile) {
    using Item = Entry<sizeof(T)>;
    extern __shared__ u64 shared_memory[];
    Item* const entries = reinterpret_cast<Item*>(shared_memory);
    const int padded = 1 << bits;
    const i64 first_row = i64(blockIdx.x) * (tile >> bits);
    for (int i = threadIdx.x; i < tile; i += blockDim.x) {
        const i64 row = first_row + (i >> bits);
        const int place = i & (padded - 1);
        entries[i] = Item(row < rows && place < length ? rank_of(given[row * length + place]) : ~0ULL, place);
    }
    __syncthreads();
    for (int run = 2; run <= padded; run *= 2) {
        for (int gap = run / 2; gap > 0; gap /= 2) {
            for (int pair = threadIdx.x; pair < tile / 2; pair += blockDim.x) {
                const int low = 2 * pair - (pair & (gap - 1)), high = gap == run / 2 ? low ^ (run - 1) : low + gap;
                const Item a = entries[low], b = entries[high];
                if (b < a) entries[low] = b, entries[high] = a;
            }
            // While gaps are short, a warp keeps to its own entries.
            const int next_gap = gap == 1 ? run : gap / 2;
            gap > warp || next_gap > warp ? __syncthreads() : __syncwarp();
        }
    }
    __syncthreads();
    for (int i = threadIdx.x; i < tile; i += blockDim.x) {
        const i64 row = first_row + (i >> bits);
        const int place = i & (padded - 1);
        if (row >= rows || place >= length) continue;
        sorted[row * length + place] = given[row * length + entries[i].place()];
        if (order) order[row * length + place] = entries[i].place();
    }
}

template <class T>
void sort_short_rows(const Ordering& job) {
    const int bits = bits_for(job.length - 1), tile = std::max(1 << bits, 2 * block);
    const i64 rows = job.count / job.length, rows_in_tile = tile >> bits;
    sort_in_tiles<<<unsigned((rows + rows_in_tile - 1) / rows_in_tile), std::max(block, tile / 8),
                    tile * sizeof(Entry<sizeof(T)>), stream_of(job)>>>(
        static_cast<const T*>(job.keys), static_cast<T*>(job.result), job.order, rows, int(job.length), bits, tile);
}

template <class T>
void sort_rows(const Ordering& job) {
    if (job.length <= longest_short_row) return sort_short_rows<T>(job);
    const T* const given = static_cast<const T*>(job.keys);
    const i64 length = job.length;
    const int key_bits = 8 * sizeof(T), row_bits = job.count == length ? 0 : bits_for(job.count / length - 1);
    const bool one_pass = key_bits + row_bits <= 64;
    Pairs pairs(job);
    for_each(job, job.count, [=, keys = pairs.keys.Current(), positions = pairs.positions.Current()] __device__(i64 i) {
        keys[i] = rank_of(given[i]) | (sizeof(T) == 4 && one_pass ? u64(i / length) << 32 : 0);
        positions[i] = i;
    });
    pairs.sort(one_pass ? key_bits + row_bits : key_bits);
    if (!one_pass) {
        for_each(job, job.count,
                 [=, keys = pairs.keys.Current(), positions = pairs.positions.Current()] __device__(i64 i) {
                     keys[i] = positions[i] / length;
                 });
        pairs.sort(row_bits);
    }
    for_each(job, job.count,
             [=, positions = pairs.positions.Current(), sorted = static_cast<T*>(job.result),
              order = job.order] __device__(i64 i) {
                 sorted[i] = given[positions[i]];
                 if (order) order[i] = positions[i] % length;
             });
}

// Sorts a scatter's items by their place. Those that are skipped go last, under the place `length`.
Pairs by_place(const Ordering& job) {
    Pairs pairs(job);
    for_each(job, job.count,
             [places = static_cast<const i64*>(job.keys), length = job.length, keys = pairs.keys.Current(),
              positions = pairs.positions.Current()] __device__(i64 i) {
                 keys[i] = places[i] < 0 ? length : places[i];
                 positions[i] = i;
             });
    pairs.sort(bits_for(job.length));
    return pairs;
}

void keep_last(const Ordering& job, int width) {
    Pairs pairs = by_place(job);
    for_each(job, job.count,
             [width, count = job.count, length = u64(job.length), keys = pairs.keys.Current(),
              positions = pairs.positions.Current(), from = static_cast<const char*>(job.values),
              to = static_cast<char*>(job.result)] __device__(i64 i) {
                 if (keys[i] < length && (i + 1 == count || keys[i + 1] != keys[i]))
                     memcpy(to + keys[i] * width, from + positions[i] * width, width);
             });
}

struct Half {
    unsigned short bits;
    __device__ Half(double value) { asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(value)); }
    __device__ operator double() const {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};

struct Brain {
    unsigned short bits;
    __device__ Brain(double value) {
        const u32 wide = __float_as_uint(float(value));
        bits = value != value ? 0x7fc0 : (wide + 0x7fffU + (wide >> 16 & 1U)) >> 16;
    }
    __device__ operator double() const { return __uint_as_float(u32(bits) << 16); }
};

// The warp that holds a place's first item adds all of them, in an order that depends only on the data. A complex
// number is two `parts`.
template <class T, class Total>
void add_in_order(const Ordering& job, int parts = 1) {
    Pairs pairs = by_place(job);
    for_each(job, (job.count + warp - 1) / warp * warp,
             [parts, count = job.count, length = u64(job.length), keys = pairs.keys.Current(),
              positions = pairs.positions.Current(), from = static_cast<const T*>(job.values),
              to = static_cast<T*>(job.result)] __device__(i64 i) {
                 const int lane = int(i % warp);
                 const bool is_first = i < count && keys[i] < length && (i == 0 || keys[i - 1] != keys[i]);
                 for (u32 firsts = __ballot_sync(~0U, is_first); firsts != 0; firsts &= firsts - 1) {
                     const i64 first = i - lane + __ffs(int(firsts)) - 1;
                     const u64 place = keys[first];
                     for (int part = 0; part < parts; ++part) {
                         Total total = 0;
                         for (i64 at = first + lane; at < count && keys[at] == place; at += warp)
                             total += Total(from[positions[at] * parts + part]);
                         for (int distance = warp / 2; distance > 0; distance /= 2)
                             total += __shfl_xor_sync(~0U, total, distance);
                         if (lane == 0) to[place * parts + part] = T(Total(to[place * parts + part]) + total);
                     }
                 }
             });
}

void sort(const Ordering& job) {
    const bool keys_alone = !job.order && job.count == job.length && job.length > longest_short_row;
    switch (job.dtype) {
    case DType::F32: return keys_alone ? sort_floats<float>(job) : sort_rows<float>(job);
    case DType::F64: return keys_alone ? sort_floats<double>(job) : sort_rows<double>(job);
    case DType::I32: return sort_rows<int>(job);
    case DType::I64: return sort_rows<i64>(job);
    default: return sort_rows<u64>(job);
    }
}

// Wider integers are added by atomics, in kernels that kiln writes.
void add(const Ordering& job) {
    switch (job.dtype) {
    case DType::Bool: return add_in_order<bool, u64>(job);
    case DType::I8:
    case DType::U8: return add_in_order<unsigned char, u64>(job);
    case DType::I16:
    case DType::U16: return add_in_order<unsigned short, u64>(job);
    case DType::F16: return add_in_order<Half, double>(job);
    case DType::BF16: return add_in_order<Brain, double>(job);
    case DType::F32:
    case DType::C64: return add_in_order<float, double>(job, job.dtype == DType::C64 ? 2 : 1);
    default: return add_in_order<double, double>(job, job.dtype == DType::C128 ? 2 : 1);
    }
}

}  // namespace
}  // namespace kiln::runtime

const char* kiln_order(const kiln::runtime::Ordering& job) {
    using namespace kiln::runtime;
    if (job.task == Ordering::Sort)
        sort(job);
    else if (job.task == Ordering::AddInOrder)
        add(job);
    else
        keep_last(job, size_of(job.dtype));
    const cudaError_t status = cudaGetLastError();
    return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}
