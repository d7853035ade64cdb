// Scalar types, their sums and products, and conversions. Every file of this folder is compiled three ways (by NVRTC,
// by the in-process Clang, and into the interpreter), so none of them includes a header.
#ifndef KILN_PRELUDE_TYPES
#define KILN_PRELUDE_TYPES

#ifdef __CUDACC_RTC__
#define KILN_FN __device__ __forceinline__
#define KILN_UNROLL _Pragma("unroll")
#else
#define KILN_FN inline __attribute__((always_inline))
#define KILN_UNROLL _Pragma("GCC unroll 16")
#endif

namespace kiln::prelude {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

#ifdef KILN_HIDES_ZERO
// For compute capability 9 and 10, CUDA 13.0 fuses an integer's clamp at 0 with a comparison of the result, and gets
// the comparison wrong. It cannot see that this is 0.
__constant__ i32 hidden_zero;
#endif

template <class T>
inline constexpr bool is_float = false;
template <>
inline constexpr bool is_float<f32> = true;
template <>
inline constexpr bool is_float<f64> = true;

// Signed overflow is undefined in C++, so integers are added and multiplied as this type.
template <class T>
struct Wrapping {
    using Type = T;
};
template <>
struct Wrapping<u16> {
    using Type = u32;
};
template <>
struct Wrapping<i32> {
    using Type = u32;
};
template <>
struct Wrapping<i64> {
    using Type = u64;
};
template <class T>
using Wrap = typename Wrapping<T>::Type;

template <class T>
KILN_FN T add(T a, T b) {
    return T(Wrap<T>(a) + Wrap<T>(b));
}
template <class T>
KILN_FN T sub(T a, T b) {
    return T(Wrap<T>(a) - Wrap<T>(b));
}
template <class T>
KILN_FN T mul(T a, T b) {
    return T(Wrap<T>(a) * Wrap<T>(b));
}
KILN_FN bool mul(bool a, bool b) { return a && b; }

template <class To, class From>
KILN_FN To bit_cast(From value) {
#ifdef __CUDACC_RTC__
    To result;
    memcpy(&result, &value, sizeof(To));
    return result;
#else
    return __builtin_bit_cast(To, value);
#endif
}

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
