// A thread's lanes. The kernel has defined `idx`, `pack`, `packs`, `team`, `block` and `whole_packs`.
namespace kiln::prelude {

constexpr int lanes = pack * packs;

KILN_FN idx smaller(idx a, idx b) { return a < b ? a : b; }
// Any index in range will do for one that is not.
KILN_FN idx clamp_index(idx a, idx last) { return Wrap<idx>(a) < Wrap<idx>(last) ? a : last; }

// How far lane `l` lies from the thread's first.
KILN_FN constexpr int lane_offset(int l) { return packs == 1 ? l : l / pack * (team * pack) + l % pack; }
KILN_FN bool is_full(idx left) { return left > lane_offset(lanes - 1); }

// The same, but lanes past the end repeat an element before it, so that they can compute like the others.
KILN_FN idx lane(int l, idx left) {
    return whole_packs ? smaller(lane_offset(l - l % pack), left - pack) + l % pack : smaller(lane_offset(l), left - 1);
}

KILN_FN idx divide(idx dividend, idx divisor, u32 factor, idx shift) {
    return sizeof(idx) == 4 ? idx(u64(u32(dividend)) * factor >> shift) : dividend / divisor;
}

KILN_FN bool any_lane(bool flag) { return flag; }
KILN_FN bool any_lane(const bool (&flags)[lanes]) {
#ifdef __CUDACC_RTC__
    u8 found = 0;
    KILN_UNROLL
    for (int l = 0; l < lanes; ++l) found |= u8(flags[l]);
#else
    u64 found = 0;
    for (int l = 0; l < lanes; l += 8) {
        u64 eight = 0;
        __builtin_memcpy(&eight, flags + l, lanes < 8 ? lanes : 8);
        found |= eight;
    }
#endif
    return found != 0;
}

}  // namespace kiln::prelude
