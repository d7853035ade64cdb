// Loads and stores of a GPU thread's lanes. Follows lanes.h.
namespace kiln::prelude {

template <class T, int width>
struct alignas(width > 1 ? sizeof(T) * width : alignof(T)) Vector {
    T items[width];
};

// Whether the L2 cache should keep what an access moves.
enum Reuse { unknown, later, never };

// The line stays in the cache until a load that will `never` be repeated lets it go.
KILN_FN uint4 load_and_keep(const void* from) {
    uint4 bits;
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "{ .reg .b64 kept; createpolicy.fractional.L2::evict_last.b64 kept, 1.0;"
        "ld.global.nc.L1::no_allocate.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], kept; }"
        : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
        : "l"(from));
#else
    bits = __ldcg(static_cast<const uint4*>(from));
#endif
    return bits;
}

template <Reuse reuse, class V>
KILN_FN V load_vector(const V* from) {
    if constexpr (reuse != unknown && sizeof(V) == 16) {
        const uint4 bits = reuse == later ? load_and_keep(from) : __ldcs(reinterpret_cast<const uint4*>(from));
        return reinterpret_cast<const V&>(bits);
    } else {
        return *from;
    }
}

template <Reuse reuse, class V>
KILN_FN void store_vector(V* to, const V& vector) {
    if constexpr (reuse == never && sizeof(V) == 16)
        __stcs(reinterpret_cast<uint4*>(to), reinterpret_cast<const uint4&>(vector));
    else
        *to = vector;
}

template <int width, Reuse reuse = unknown, class T>
KILN_FN void load_packs(T (&to)[lanes], const T* from, idx left) {
    KILN_UNROLL
    for (int l = 0; l < lanes; l += width) {
        const auto vector = load_vector<reuse>(
            reinterpret_cast<const Vector<T, width>*>(from + (whole_packs ? lane(l, left) : lane_offset(l))));
        KILN_UNROLL
        for (int i = 0; i < width; ++i) to[l + i] = vector.items[i];
    }
}

#ifdef KILN_STORES_IN_PAIRS
// A pack of 32 bytes takes two stores, and each would fill half a sector, which the cache takes as long over as a whole
// one. So two threads swap halves, and write first the pack of one and then that of the other. All the warp must come.
template <Reuse reuse, class T>
KILN_FN void store_in_pairs(const T (&from)[lanes], T* to, idx left) {
    const bool is_second = threadIdx.x % 2;
    const idx others_left = __shfl_xor_sync(~0U, left, 1);
    T* const others = to + (__shfl_xor_sync(~0U, i64(to), 1) - i64(to)) / i64(sizeof(T));
    T *const first = is_second ? others + pack / 2 : to, *const second = is_second ? to + pack / 2 : others;
    KILN_UNROLL
    for (int l = 0; l < lanes; l += pack) {
        Vector<u32, 4> low, high;
        memcpy(&low, from + l, 16);
        memcpy(&high, from + l + pack / 2, 16);
        KILN_UNROLL
        for (int i = 0; i < 4; ++i) {
            const u32 taken = __shfl_xor_sync(~0U, is_second ? low.items[i] : high.items[i], 1);
            low.items[i] = is_second ? taken : low.items[i];
            high.items[i] = is_second ? high.items[i] : taken;
        }
        if (!whole_packs || lane_offset(l) < (is_second ? others_left : left))
            store_vector<reuse>(reinterpret_cast<Vector<u32, 4>*>(first + lane_offset(l)), low);
        if (!whole_packs || lane_offset(l) < (is_second ? left : others_left))
            store_vector<reuse>(reinterpret_cast<Vector<u32, 4>*>(second + lane_offset(l)), high);
    }
}
#endif

template <int width, Reuse reuse = unknown, class T>
KILN_FN void store_packs(const T (&from)[lanes], T* to, idx left) {
#ifdef KILN_STORES_IN_PAIRS
    if constexpr (width * sizeof(T) == 16 && pack == 2 * width)
        if (__activemask() == ~0U) return store_in_pairs<reuse>(from, to, left);
#endif
    KILN_UNROLL
    for (int l = 0; l < lanes; l += width) {
        Vector<T, width> vector;
        KILN_UNROLL
        for (int i = 0; i < width; ++i) vector.items[i] = from[l + i];
        if (!whole_packs || lane_offset(l) < left)
            store_vector<reuse>(reinterpret_cast<Vector<T, width>*>(to + lane_offset(l)), vector);
    }
}

template <int, Reuse reuse = unknown, class T>
KILN_FN void load_tail(T (&to)[lanes], const T* from, idx left) {
    // Where reuse is minded, whole blocks lie past the end, and would all read one address.
    KILN_LANES to[l] = reuse != unknown && left <= 0 ? T{} : from[lane(l, left)];
}

template <int, Reuse = unknown, class T>
KILN_FN void store_tail(const T (&from)[lanes], T* to, idx left) {
    KILN_LANES if (lane_offset(l) < left) to[lane_offset(l)] = from[l];
}

}  // namespace kiln::prelude
