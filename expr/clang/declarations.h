// What a C++ lambda can name, in the place of the system's headers. Functions are only declared: a call of one becomes
// the word of the language with its name, less a last `f` on a function of floats.

namespace kiln_detail {
template <class... T>
struct Real {
    using Type = double;
};
template <class... T>
    requires(__is_same(T, float) && ...)
struct Real<T...> {
    using Type = float;
};
template <class... T>
using RealOf = typename Real<T...>::Type;
}  // namespace kiln_detail

#define KILN_ONE(name)              \
    template <class A>              \
    kiln_detail::RealOf<A> name(A); \
    float name##f(float);
#define KILN_TWO(name)                    \
    template <class A, class B>           \
    kiln_detail::RealOf<A, B> name(A, B); \
    float name##f(float, float);
#define KILN_GIVING(Result, name) \
    template <class A>            \
    Result name(A);

// clang-format off
namespace std {
KILN_ONE(exp) KILN_ONE(exp2) KILN_ONE(expm1) KILN_ONE(log) KILN_ONE(log2) KILN_ONE(log10) KILN_ONE(log1p)
KILN_ONE(sqrt) KILN_ONE(cbrt) KILN_ONE(rsqrt) KILN_ONE(fabs) KILN_ONE(sin) KILN_ONE(cos) KILN_ONE(tan) KILN_ONE(asin)
KILN_ONE(acos) KILN_ONE(atan) KILN_ONE(sinh) KILN_ONE(cosh) KILN_ONE(tanh) KILN_ONE(asinh) KILN_ONE(acosh)
KILN_ONE(atanh) KILN_ONE(erf) KILN_ONE(erfc) KILN_ONE(erfinv) KILN_ONE(normcdf) KILN_ONE(normcdfinv) KILN_ONE(lgamma)
KILN_ONE(tgamma) KILN_ONE(floor) KILN_ONE(ceil) KILN_ONE(trunc) KILN_ONE(round) KILN_ONE(rint) KILN_ONE(nearbyint)
KILN_TWO(pow) KILN_TWO(atan2) KILN_TWO(hypot) KILN_TWO(fmod) KILN_TWO(remainder) KILN_TWO(fmax) KILN_TWO(fmin)
KILN_TWO(fdim) KILN_TWO(copysign) KILN_TWO(nextafter)
KILN_GIVING(bool, isnan) KILN_GIVING(bool, isinf) KILN_GIVING(bool, isfinite) KILN_GIVING(bool, signbit)
KILN_GIVING(long, lround) KILN_GIVING(long long, llround) KILN_GIVING(long, lrint) KILN_GIVING(decltype(+A()), abs)
template <class A, class B, class C> kiln_detail::RealOf<A, B, C> fma(A, B, C);
template <class A, class B, class C> kiln_detail::RealOf<A, B, C> lerp(A, B, C);
float fmaf(float, float, float);
template <class A> kiln_detail::RealOf<A> ldexp(A, int);
float ldexpf(float, int);
template <class T> T max(T, T);
template <class T> T min(T, T);
template <class T> T clamp(T, T, T);

using int8_t = signed char; using int16_t = short; using int32_t = int; using int64_t = long;
using uint8_t = unsigned char; using uint16_t = unsigned short; using uint32_t = unsigned; using uint64_t = unsigned long;
using size_t = unsigned long; using ptrdiff_t = long;

template <class A, class B>
struct pair {
    pair(A, B);
    template <class C, class D> pair(const pair<C, D>&);
    A first;
    B second;
};
template <class... T>
struct tuple {
    tuple(T...);
    template <class... U> requires(sizeof...(U) == sizeof...(T)) tuple(const tuple<U...>&);
};
template <class A, class B> pair<A, B> make_pair(A, B);
template <class... T> tuple<T...> make_tuple(T...);

template <class T> struct numeric_limits;
#define KILN_LIMITS(T, least, most, bottom, step, endless, undefined) \
    template <> struct numeric_limits<T> { \
        static constexpr T min() { return least; } static constexpr T max() { return most; } \
        static constexpr T lowest() { return bottom; } static constexpr T epsilon() { return step; } \
        static constexpr T infinity() { return endless; } static constexpr T quiet_NaN() { return undefined; } \
    };
KILN_LIMITS(float, __FLT_MIN__, __FLT_MAX__, -max(), __FLT_EPSILON__, __builtin_inff(), __builtin_nanf(""))
KILN_LIMITS(double, __DBL_MIN__, __DBL_MAX__, -max(), __DBL_EPSILON__, __builtin_inf(), __builtin_nan(""))
KILN_LIMITS(int, -max() - 1, __INT_MAX__, min(), 0, 0, 0)
KILN_LIMITS(long, -max() - 1, __LONG_MAX__, min(), 0, 0, 0)

namespace numbers {
constexpr double pi = 3.141592653589793, e = 2.718281828459045, sqrt2 = 1.4142135623730951, ln2 = 0.6931471805599453,
    ln10 = 2.302585092994046, inv_pi = 0.3183098861837907, inv_sqrtpi = 0.5641895835477563;
template <class T> constexpr T pi_v = pi;
template <class T> constexpr T e_v = e;
template <class T> constexpr T sqrt2_v = sqrt2;
}
}
using namespace std;

constexpr double M_PI = numbers::pi, M_PI_2 = M_PI / 2, M_PI_4 = M_PI / 4, M_1_PI = numbers::inv_pi, M_2_PI = 2 * M_1_PI,
    M_2_SQRTPI = 2 * numbers::inv_sqrtpi, M_E = numbers::e, M_LN2 = numbers::ln2, M_LN10 = numbers::ln10,
    M_LOG2E = 1.4426950408889634, M_LOG10E = 0.4342944819032518, M_SQRT2 = numbers::sqrt2, M_SQRT1_2 = M_SQRT2 / 2,
    HUGE_VAL = __builtin_inf();
constexpr float INFINITY = __builtin_inff(), NAN = __builtin_nanf("");
// clang-format on

#undef KILN_ONE
#undef KILN_TWO
#undef KILN_GIVING
#undef KILN_LIMITS
