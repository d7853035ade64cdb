// Arguments and memory on a CPU. Follows lanes.h.
#define KILN_EACH_LANE for (int l = 0; l < lanes; ++l)
#define KILN_VECTORISE _Pragma("clang loop vectorize(assume_safety) unroll(disable)")
#define KILN_LANES KILN_VECTORISE KILN_EACH_LANE

namespace kiln::prelude {

struct Slot {
    u64 words[2];
};

// What is left of a row, where that is known to fill the lanes.
struct Plenty {};
KILN_FN idx lane(int l, Plenty) { return l; }
KILN_FN bool operator<(int, Plenty) { return true; }

template <class T>
KILN_FN T argument(const Slot* slots, int position) {
    return *reinterpret_cast<const T*>(slots + position);
}

// Lanes work straight on memory, except at the end of a row. There they work on a copy, with the same code, so a
// result does not depend on its position. Were it not cold, loops would keep their totals in memory for its sake.
template <class T>
__attribute__((noinline, cold)) const T* padded(T* tail, const T* from, idx left) {
    const T last = from[left - 1];
    KILN_LANES tail[l] = l < left ? T(from[l]) : T(last);
    return tail;
}

template <class T>
KILN_FN const T* source(T* tail, const T* from, idx left) {
    return is_full(left) ? from : padded(tail, from, left);
}
template <class T>
KILN_FN T* sink(T* tail, T* to, idx left) {
    return is_full(left) ? to : tail;
}

template <class T>
KILN_FN void flush(const T* tail, T* to, idx left) {
    if (!is_full(left)) __builtin_memcpy(to, tail, left * sizeof(T));
}

// A large result goes round the cache, which would first read each line that it is about to overwrite.
template <class T>
KILN_FN void stream(const T* tail, T* to, idx left) {
    typedef u64 Line __attribute__((vector_size(64)));
    if (!is_full(left)) return flush(tail, to, left);
    if (u64(to) % sizeof(Line) != 0) return void(__builtin_memcpy(to, tail, lanes * sizeof(T)));
    KILN_UNROLL
    for (int at = 0; at < lanes * sizeof(T) / sizeof(Line); ++at) {
        Line line;
        __builtin_memcpy(&line, reinterpret_cast<const char*>(tail) + at * sizeof line, sizeof line);
        __builtin_nontemporal_store(line, reinterpret_cast<Line*>(to) + at);
    }
}

// Both are loaded first, so that the vectoriser blends values.
template <class T>
KILN_FN T choose(bool is_first, T first, T second) {
    return is_first ? T(first) : T(second);
}

// A complex64 in one load, where the vectoriser would gather each part on its own.
template <class T>
KILN_FN T load_as_word(const T* from) {
    u64 word = 0;
    __builtin_memcpy(&word, from, sizeof word);
    return {bit_cast<f32>(u32(word)), bit_cast<f32>(u32(word >> 32))};
}

// From up to 8 entries of four bytes, which a vector's lanes take from one register. See jit/clang/instructions.cpp.
extern "C" __attribute__((const)) u32 kiln_pick(const void* table, int count, int at);
template <class T>
KILN_FN T pick(const T* table, int count, idx at) {
#ifdef __AVX2__
    return bit_cast<T>(kiln_pick(table, count, int(at)));
#else
    return table[at];
#endif
}

// For indices that mostly run in order, as those of a padded or rolled row do.
template <class T>
KILN_FN void take_lanes(T (&to)[lanes], const T* from, const idx (&at)[lanes]) {
    const idx first = at[0];
    bool strays[lanes];
    KILN_LANES strays[l] = at[l] - l != first;
    if (!any_lane(strays)) return void(__builtin_memcpy(to, from + first, sizeof to));
    _Pragma("clang loop vectorize(disable) unroll(disable)") KILN_EACH_LANE to[l] = from[at[l]];
}

KILN_FN void report(i64* fault, i64 check, i64 first, i64 second) {
    if (!__sync_bool_compare_and_swap(fault, 0, check)) return;
    fault[1] = first;
    fault[2] = second;
}

}  // namespace kiln::prelude
