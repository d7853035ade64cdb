// Complex numbers. Follows maths.h.
#ifndef KILN_PRELUDE_COMPLEX
#define KILN_PRELUDE_COMPLEX

namespace kiln::prelude {

template <class T>
struct Complex {
    T re, im;
#ifdef KILN_CPU_KERNEL
    // Copied whole, a c64 would be a vector of two floats to LLVM, which vectorises no loop that already has one.
    Complex() = default;
    __attribute__((always_inline)) constexpr Complex(T re, T im = 0) : re(re), im(im) {}
    __attribute__((always_inline)) constexpr Complex(const Complex& other) : re(other.re), im(other.im) {}
    __attribute__((always_inline)) constexpr Complex& operator=(const Complex& other) {
        re = other.re;
        im = other.im;
        return *this;
    }
#endif
};
using c64 = Complex<f32>;
using c128 = Complex<f64>;

#define KILN_COMPLEX   \
    template <class T> \
    KILN_FN

KILN_COMPLEX Complex<T> make_complex(T re, T im) { return {re, im}; }
KILN_COMPLEX Complex<T> operator+(Complex<T> a, Complex<T> b) { return {a.re + b.re, a.im + b.im}; }
KILN_COMPLEX Complex<T> operator-(Complex<T> a, Complex<T> b) { return {a.re - b.re, a.im - b.im}; }
KILN_COMPLEX Complex<T> operator-(Complex<T> a) { return {-a.re, -a.im}; }
KILN_COMPLEX Complex<T> operator*(Complex<T> a, Complex<T> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// Smith's method, which does not overflow on the way.
KILN_COMPLEX Complex<T> operator/(Complex<T> a, Complex<T> b) {
    if (b.re == 0 && b.im == 0) return {a.re / fabs(b.re), a.im / fabs(b.im)};
    if (fabs(b.re) < fabs(b.im)) {
        a = {a.im, -a.re};
        b = {b.im, -b.re};
    }
    const T ratio = b.im / b.re, scale = b.re + b.im * ratio;
    return {(a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale};
}

KILN_COMPLEX bool operator==(Complex<T> a, Complex<T> b) { return a.re == b.re && a.im == b.im; }
KILN_COMPLEX bool operator!=(Complex<T> a, Complex<T> b) { return !(a == b); }
KILN_COMPLEX bool is_inf(Complex<T> a) { return is_inf(a.re) || is_inf(a.im); }
KILN_COMPLEX T absolute(Complex<T> a) { return hypot(a.re, a.im); }

KILN_COMPLEX Complex<T> sign(Complex<T> a) {
    const T length = absolute(a);
    return length == 0 ? a : Complex<T>{a.re / length, a.im / length};
}

KILN_COMPLEX Complex<T> exp(Complex<T> a) {
    const T length = exp(a.re);
    return {length * cos(a.im), a.im == 0 ? a.im : length * sin(a.im)};
}

KILN_COMPLEX Complex<T> log(Complex<T> a) { return {log(absolute(a)), atan2(a.im, a.re)}; }

KILN_COMPLEX Complex<T> sqrt(Complex<T> a) {
    const T large = sqrt(T(0.5) * fabs(a.re) + T(0.5) * absolute(a));
    const T small = large == 0 ? T(0) : fabs(a.im) / (2 * large);
    return a.re >= 0 ? Complex<T>{large, copysign(small, a.im)} : Complex<T>{small, copysign(large, a.im)};
}

KILN_COMPLEX Complex<T> power(Complex<T> a, Complex<T> b) {
    if (b.re == 0 && b.im == 0) return {1, 0};
    if (a.re == 0 && a.im == 0 && b.re > 0) return {0, 0};
    return exp(b * log(a));
}

KILN_COMPLEX Complex<T> times_i(Complex<T> a) { return {-a.im, a.re}; }
KILN_COMPLEX Complex<T> over_i(Complex<T> a) { return {a.im, -a.re}; }
KILN_COMPLEX Complex<T> sinh(Complex<T> a) { return {sinh(a.re) * cos(a.im), cosh(a.re) * sin(a.im)}; }
KILN_COMPLEX Complex<T> cosh(Complex<T> a) { return {cosh(a.re) * cos(a.im), sinh(a.re) * sin(a.im)}; }

KILN_COMPLEX Complex<T> tanh(Complex<T> a) {
    if (fabs(a.re) > 20) return {copysign(T(1), a.re), 2 * sin(2 * a.im) * exp(-2 * fabs(a.re))};
    return sinh(a) / cosh(a);
}

KILN_COMPLEX Complex<T> sin(Complex<T> a) { return over_i(sinh(times_i(a))); }
KILN_COMPLEX Complex<T> cos(Complex<T> a) { return cosh(times_i(a)); }
KILN_COMPLEX Complex<T> tan(Complex<T> a) { return over_i(tanh(times_i(a))); }

}  // namespace kiln::prelude

#endif
