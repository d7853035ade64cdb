// Scalar types, and their sums and products. Every file of this folder is compiled three ways (by NVRTC,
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

}  // namespace kiln::prelude

#endif
