// Random numbers for all of a thread's lanes. Follows random.h.
namespace kiln::prelude {

#ifdef __CUDACC_RTC__
// For a loop. The assembler would add the keys up again in each iteration, but cannot redo a shuffle.
struct HeldKeys {
    u32 words[20];

    KILN_FN explicit HeldKeys(u64 seed) {
        const u32 active = __activemask();
        KILN_UNROLL
        for (int i = 0; i < 20; ++i) words[i] = __shfl_sync(active, round_key(seed, i / 2, i % 2), __ffs(active) - 1);
    }
};

KILN_FN u32 round_key(const HeldKeys& keys, u32 round, int half) { return keys.words[2 * round + half]; }
#endif

// `first`, the position of lane 0, starts a block of the generator, and so does each pack.
template <class T, class Key>
KILN_FN void draw_lanes(T (&to)[lanes], const Key& seed, u64 stream, u64 first) {
    constexpr int per_block = 16 / sizeof(T);
#ifdef __CUDACC_RTC__
    KILN_UNROLL
    for (int b = 0; b < lanes / per_block; ++b)
        expand(philox(seed, stream, first / per_block + lane_offset(b * per_block) / per_block), to + b * per_block);
#else
    // Apart, each loop has vectors of its own width.
    u32 words[4][lanes / per_block];
    KILN_VECTORISE
    for (int b = 0; b < lanes / per_block; ++b) {
        const Block block = philox(seed, stream, first / per_block + b);
        words[0][b] = block.x;
        words[1][b] = block.y;
        words[2][b] = block.z;
        words[3][b] = block.w;
    }
    _Pragma("clang loop vectorize(assume_safety) unroll(disable)") for (int b = 0; b < lanes / per_block; ++b)
        expand(Block{words[0][b], words[1][b], words[2][b], words[3][b]}, to + b * per_block);
#endif
}

}  // namespace kiln::prelude
