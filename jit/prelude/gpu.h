// Threads and memory on a GPU. Follows lanes.h.
#define KILN_LANES KILN_UNROLL for (int l = 0; l < lanes; ++l)
#define KILN_EACH_LANE KILN_LANES

namespace kiln::prelude {

KILN_FN idx team_rank() { return idx(team == block ? threadIdx.x : threadIdx.x % team); }
KILN_FN idx team_number() {
    return team == block ? idx(blockIdx.x) : idx(blockIdx.x) * (block / team) + idx(threadIdx.x / team);
}

template <class T>
KILN_FN T* aligned(T* pointer) {
    return static_cast<T*>(__builtin_assume_aligned(pointer, 16));
}

template <class T, int width>
struct alignas(width > 1 ? sizeof(T) * width : alignof(T)) Vector {
    T items[width];
};

template <int width, class T>
KILN_FN void load_packs(T (&to)[lanes], const T* from, idx left) {
    KILN_UNROLL
    for (int l = 0; l < lanes; l += width) {
        const auto vector =
            *reinterpret_cast<const Vector<T, width>*>(from + (whole_packs ? lane(l, left) : lane_offset(l)));
        KILN_UNROLL
        for (int i = 0; i < width; ++i) to[l + i] = vector.items[i];
    }
}

template <int width, class T>
KILN_FN void store_packs(const T (&from)[lanes], T* to, idx left) {
    KILN_UNROLL
    for (int l = 0; l < lanes; l += width) {
        Vector<T, width> vector;
        KILN_UNROLL
        for (int i = 0; i < width; ++i) vector.items[i] = from[l + i];
        if (!whole_packs || lane_offset(l) < left) *reinterpret_cast<Vector<T, width>*>(to + lane_offset(l)) = vector;
    }
}

template <int, class T>
KILN_FN void load_tail(T (&to)[lanes], const T* from, idx left) {
    KILN_LANES to[l] = from[lane(l, left)];
}

template <int, class T>
KILN_FN void store_tail(const T (&from)[lanes], T* to, idx left) {
    KILN_LANES if (lane_offset(l) < left) to[lane_offset(l)] = from[l];
}

KILN_FN void report(i64* fault, i64 check, i64 first, i64 second) {
    if (*static_cast<volatile i64*>(fault) != 0 || atomicCAS(reinterpret_cast<u64*>(fault), 0, check) != 0) return;
    fault[1] = first;
    fault[2] = second;
}

template <class T>
KILN_FN void add_atomically(T* to, T amount) {
    if (amount != 0) atomicAdd(reinterpret_cast<Wrap<T>*>(to), Wrap<T>(amount));
}

}  // namespace kiln::prelude
