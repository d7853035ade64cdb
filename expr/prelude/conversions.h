// To and from the 16-bit floats, and from floats to integers. Follows types.h.
#ifndef KILN_PRELUDE_CONVERSIONS
#define KILN_PRELUDE_CONVERSIONS

namespace kiln::prelude {

KILN_FN f32 from_f16(u16 bits) {
#ifdef __CUDACC_RTC__
    f32 value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    return bit_cast<_Float16>(bits);
#endif
}

KILN_FN u16 to_f16(f32 value) {
#ifdef __CUDACC_RTC__
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    return bit_cast<u16>(static_cast<_Float16>(value));
#endif
}

KILN_FN f32 from_bf16(u16 bits) { return bit_cast<f32>(u32(bits) << 16); }

KILN_FN u16 to_bf16(f32 value) {
    const u32 bits = bit_cast<u32>(value);
    return value != value ? u16(0x7fc0) : u16((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

// Rounding to odd on the way to a 16-bit float keeps two roundings from differing from one.
KILN_FN f32 round_to_odd(f64 value) {
    const f32 nearest = f32(value);
    const bool inexact = f64(nearest) < value || f64(nearest) > value;
    const bool rounded_outwards = inexact && (f64(nearest) > value) == (value > 0);
    return bit_cast<f32>((bit_cast<u32>(nearest) - u32(rounded_outwards)) | u32(inexact));
}

// A float that does not fit gives the most negative integer, as NumPy does on x86, where C++ leaves it undefined.
template <class To, class From>
KILN_FN To to_integer(From value) {
    if constexpr (sizeof(To) < 4 || (sizeof(To) == 4 && To(-1) < 0)) {
        return To(i32(value > From(-0x1p31) && value < From(0x1p31) ? value : From(-0x1p31)));
    } else {
        if (sizeof(To) == 8 && To(-1) > 0 && value >= From(0x1p63) && value < From(0x1p64)) return To(u64(value));
        return To(i64(value > From(-0x1p63) && value < From(0x1p63) ? value : From(-0x1p63)));
    }
}

}  // namespace kiln::prelude

#endif
