// Real and integer arithmetic with NumPy's meaning. Follows types.h.
#ifndef KILN_PRELUDE_MATHS
#define KILN_PRELUDE_MATHS

#ifdef __CUDACC_RTC__
#define KILN_LIBM(name) ::name
#else
#define KILN_LIBM(name) __builtin_##name
#endif

#define KILN_UNARY(name)                                      \
    KILN_FN f32 name(f32 a) { return KILN_LIBM(name##f)(a); } \
    KILN_FN f64 name(f64 a) { return KILN_LIBM(name)(a); }
#define KILN_BINARY(name)                                               \
    KILN_FN f32 name(f32 a, f32 b) { return KILN_LIBM(name##f)(a, b); } \
    KILN_FN f64 name(f64 a, f64 b) { return KILN_LIBM(name)(a, b); }

namespace kiln::prelude {

// clang-format off
KILN_UNARY(cbrt) KILN_UNARY(exp2) KILN_UNARY(expm1)
KILN_UNARY(log2) KILN_UNARY(log10) KILN_UNARY(log1p)
KILN_UNARY(sin) KILN_UNARY(cos) KILN_UNARY(tan) KILN_UNARY(asin) KILN_UNARY(acos) KILN_UNARY(atan)
KILN_UNARY(sinh) KILN_UNARY(cosh) KILN_UNARY(tanh) KILN_UNARY(asinh) KILN_UNARY(acosh) KILN_UNARY(atanh)
KILN_UNARY(erf) KILN_UNARY(lgamma)
KILN_UNARY(fabs) KILN_UNARY(floor) KILN_UNARY(ceil) KILN_UNARY(trunc) KILN_UNARY(rint)
KILN_BINARY(pow) KILN_BINARY(atan2) KILN_BINARY(hypot) KILN_BINARY(fmod) KILN_BINARY(copysign) KILN_BINARY(nextafter)
#ifdef KILN_OWN_FLOAT32
KILN_FN f64 exp(f64 a) { return KILN_LIBM(exp)(a); }
KILN_FN f64 log(f64 a) { return KILN_LIBM(log)(a); }
KILN_FN f64 erfc(f64 a) { return KILN_LIBM(erfc)(a); }
#else
KILN_UNARY(exp) KILN_UNARY(log) KILN_UNARY(erfc)
#endif

// clang-format on

KILN_FN f64 sqrt(f64 a) { return KILN_LIBM(sqrt)(a); }
KILN_FN f32 sqrt(f32 a) {
#if defined(__CUDACC_RTC__) && !defined(KILN_FAST_MATHS)
    // CUDA's makes a slow call for a negative number, which the side of a condition that is not taken often has.
    if ((bit_cast<u32>(a) << 1) - 0x1a000000U < 0xe5000000U) {
        f32 guess;
        asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(a));
        const f32 root = __fmul_rn(a, guess);
        return __fmaf_rn(__fmaf_rn(-root, root, a), 0.5F * guess, root);
    }
#endif
    return KILN_LIBM(sqrtf)(a);
}

// Zero even times an infinity or a NaN.
template <class T>
KILN_FN T product_unless_zero(T a, T b) {
    return a == T{} || b == T{} ? T{} : mul(a, b);
}
template <class T>
KILN_FN T neg(T a) {
    return T(-Wrap<T>(a));
}
template <class T>
KILN_FN T invert(T a) {
    return T(~a);
}
KILN_FN bool invert(bool a) { return !a; }
// Of the absolute value, as in NumPy.
template <class T>
KILN_FN T count_bits(T a) {
    const u64 bits = a < T(0) ? -u64(a) : u64(a);
#ifdef __CUDACC_RTC__
    return T(sizeof(T) == 8 ? __popcll(bits) : __popc(u32(bits)));
#else
    return T(sizeof(T) == 8 ? __builtin_popcountll(bits) : __builtin_popcount(u32(bits)));
#endif
}

template <class T>
KILN_FN bool is_nan(T a) {
    return a != a;  // NOLINT(misc-redundant-expression)
}
template <class T>
KILN_FN bool is_inf(T a) {
    return fabs(a) == T(bit_cast<f32>(0x7f800000U));
}
KILN_FN bool sign_bit(f32 a) { return bit_cast<i32>(a) < 0; }
KILN_FN bool sign_bit(f64 a) { return bit_cast<i64>(a) < 0; }
template <class T>
KILN_FN T sign(T a) {
    return a > T(0) ? T(1) : a < T(0) ? T(-1) : a == T(0) ? T(0) : a;
}

template <class T>
KILN_FN T absolute(T a) {
    if constexpr (is_float<T>)
        return fabs(a);
    else
        return a < T(0) ? neg(a) : a;
}

// NaN wins, as in NumPy. On a GPU a bound that is the same for many elements is then tested only once.
template <class T>
KILN_FN T maximum(T a, T b) {
#ifdef __CUDACC_RTC__
    return a <= b || is_nan(b) ? b : a;
#else
    return a > b || is_nan(a) ? a : b;
#endif
}
template <class T>
KILN_FN T minimum(T a, T b) {
#ifdef __CUDACC_RTC__
    return a >= b || is_nan(b) ? b : a;
#else
    return a < b || is_nan(a) ? a : b;
#endif
}

// A product that is rounded even when a sum follows it.
template <class T>
KILN_FN T rounded_product(T a, T b) {
#ifdef __CUDACC_RTC__
    if constexpr (sizeof(T) == 4)
        return __fmul_rn(a, b);
    else
        return __dmul_rn(a, b);
#else
#ifdef __clang__
#pragma clang fp contract(off)
#endif
    return a * b;
#endif
}

#ifdef __CUDACC_RTC__
// Three quarters of CUDA's are for subnormal numbers.
KILN_FN f32 reciprocal_root_of_normal(f32 a) {
    f32 root;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(a));
    return root;
}
#endif

template <class T>
KILN_FN T reciprocal_root(T a) {
#ifdef __CUDACC_RTC__
    return ::rsqrt(a);
#else
    return T(1) / sqrt(a);
#endif
}

// Dividing by 0, or the most negative integer by -1, would trap.
template <class T>
KILN_FN bool is_minus_one(T a) {
    return T(-1) < T(0) && a == T(-1);
}
template <class T>
KILN_FN T safe_divisor(T b) {
    return b == T(0) || is_minus_one(b) ? T(1) : b;
}

template <class T>
KILN_FN T truncated_remainder(T a, T b) {
    if constexpr (is_float<T>)
        return fmod(a, b);
    else
        return T(a % safe_divisor(b));
}

template <class T>
KILN_FN T floored_remainder(T a, T b) {
    const T rest = truncated_remainder(a, b);
    if constexpr (is_float<T>) {
        if (rest == T(0)) return copysign(T(0), b);
    }
    return rest != T(0) && (rest < T(0)) != (b < T(0)) ? T(rest + b) : rest;
}

template <class T>
KILN_FN T floored_quotient(T a, T b) {
    const T rest = truncated_remainder(a, b);
    const T correction = rest != T(0) && (rest < T(0)) != (b < T(0)) ? T(1) : T(0);
    if constexpr (is_float<T>) {
        const T quotient = (a - rest) / b - correction;
        const T whole = floor(quotient);
        if (b == T(0)) return a / b;
        return quotient == T(0) ? copysign(T(0), a / b) : quotient - whole > T(0.5) ? whole + T(1) : whole;
    } else {
        return b == T(0) ? T(0) : is_minus_one(b) ? neg(a) : T(a / safe_divisor(b) - correction);
    }
}

// The tracer's check refuses a negative integer exponent, so what one gives here is never used.
template <class T>
KILN_FN T power(T a, T b) {
    if constexpr (is_float<T>) {
        return pow(a, b);
    } else {
        T result = 1;
        for (; b > T(0); b = T(b >> 1), a = mul(a, a))
            if (b & 1) result = mul(result, a);
        return result;
    }
}

template <class T>
KILN_FN T shift_left(T a, T b) {
    return u64(b) < 8 * sizeof(T) ? T(Wrap<T>(a) << b) : T(0);
}

template <class T>
KILN_FN T shift_right(T a, T b) {
    return u64(b) < 8 * sizeof(T) ? T(a >> b) : a < T(0) ? T(-1) : T(0);
}

template <class T>
KILN_FN T common_divisor(T a, T b) {
    while (b != T(0)) {
        const T rest = truncated_remainder(a, b);
        a = b;
        b = rest;
    }
    return absolute(a);
}

KILN_FN u64 high_product(u64 a, u64 b) {
#ifdef __CUDACC_RTC__
    return __umul64hi(a, b);
#else
    return u64(__uint128_t(a) * b >> 64);
#endif
}

// Derives a random stream from a stream and a label; one-to-one in either, with the other fixed.
KILN_FN u64 mix(u64 stream, u64 label) {
    u64 bits = stream * 0xd1342543de82ef95ULL + label + 0x9e3779b97f4a7c15ULL;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
    return bits ^ (bits >> 31);
}

}  // namespace kiln::prelude

#endif
