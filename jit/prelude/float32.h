// float32 functions that kernels spend their time in, short enough to inline and free of branches. maths.h takes these
// in place of the C library's. Follows types.h.
#define KILN_OWN_FLOAT32

namespace kiln::prelude {

#ifdef __CUDACC_RTC__

KILN_FN f32 fused(f32 a, f32 b, f32 c) { return __fmaf_rn(a, b, c); }
KILN_FN f32 exp(f32 a) { return ::expf(a); }
KILN_FN f32 log(f32 a) { return ::logf(a); }

// For the terms of a long sum, whose own rounding is larger: within 6e-7, relative, in three quarters of the
// instructions. It squares exp(a / 2) to reach the subnormals. Rounding towards zero keeps `rest` positive for a large
// `a`, so that infinity stays infinity.
KILN_FN f32 summed_exp(f32 a) {
    const f32 half = __fmul_rz(a, 0.72134751F), rest = ::fminf(fused(half, -1.38629436F, a), 1);
    f32 root;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(half));
    return fused(root, rest, root) * root;
}

// An estimate, for a normal `a` whose inverse is normal too.
KILN_FN f32 inverse(f32 a) {
    f32 guess;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(a));
    return guess;
}

// CUDA's division branches for subnormal results. An eighth of `a` has none, and the minimum drops an infinity's NaN.
KILN_FN f32 inverse_from_one_up(f32 a) {
    const f32 eighth = a * 0.125F, guess = inverse(eighth);
    return __fmul_rn(fused(guess, ::fminf(fused(-eighth, guess, 1), 1), guess), 0.125F);
}

// exp(a) * 2^64, for an `a` from -120 to 0.
KILN_FN f32 raised_exp(f32 a) {
    const f32 shifted = fused(a, 1.44269502F, 0x1.8p23F + 191), n = shifted - (0x1.8p23F + 191);
    f32 power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(fused(a, 1.92596303e-8F, fused(a, 1.44269502F, -n))));
    return power * bit_cast<f32>(bit_cast<u32>(shifted) << 23);
}

// What undoes that in erfc(x).
KILN_FN f32 lowering_of(f32) { return 0x1p-64F; }

#else

KILN_FN f32 fused(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
KILN_FN f32 inverse(f32 a) { return 1 / a; }

// exp(a) / 2^n, where n is the integer nearest to a / ln 2. Adding 1.5 * 2^23 leaves n + `bias` in the low bits.
KILN_FN f32 reduced_exp(f32 a, f32 bias, u32& exponent) {
    const f32 shifted = a * 1.44269504F + (0x1.8p23F + bias), n = shifted - (0x1.8p23F + bias);
    const f32 r = (a - n * 0.693359375F) + n * 2.12194440e-4F;
    exponent = bit_cast<u32>(shifted);
    return 1 +
           r * (1 + r * (0.49999994F + r * (0.16666521F + r * (0.04166839F + r * (0.008368711F + r * 0.0013814621F)))));
}

// The C library's leaves its vector path for each result that is not a normal number.
KILN_FN f32 exp(f32 a) {
    // Intel's processors take a hundred cycles over a product that underflows, even to 0.
    const bool vanishes = a < -104.0F;
    a = vanishes ? 0 : a;
    a = a > 89.0F ? 89.0F : a;
    u32 exponent = 0;
    const f32 reduced = reduced_exp(a, 254, exponent);
    // Two factors, since 2^n itself may be out of range.
    const f32 half = reduced * bit_cast<f32>(exponent >> 1 << 23);
    return (vanishes ? 0 : half) * bit_cast<f32>((exponent - (exponent >> 1)) << 23);
}

// A call would spill every live vector. With a = 2^n (1 + f), the series is a minimax fit of what follows f - f^2 / 2.
KILN_FN f32 log(f32 a) {
    const bool is_tiny = a < 0x1p-126F;
    const u32 shifted = bit_cast<u32>(is_tiny ? a * 0x1p23F : a) - 0x3f3504f3U;
    const f32 n = f32(i32(shifted) >> 23) - (is_tiny ? 23 : 0);
    const f32 f = bit_cast<f32>((shifted & 0x7fffffU) + 0x3f3504f3U) - 1, square = f * f;
    const f32 low = (0.3333333F + f * -0.25000823F) + square * (0.20001227F + f * -0.16623357F);
    const f32 high = (0.14201762F + f * -0.13160194F) + square * (0.1276155F + f * -0.0763443F);
    const f32 result = n * 0.693147181F + (f + square * (f * (low + square * square * high) - 0.5F));
    const f32 unusual = a == 0 ? -__builtin_inff() : a < 0 ? __builtin_nanf("") : a;
    return (a > 0) & (a < __builtin_inff()) ? result : unusual;
}

KILN_FN f32 raised_exp(f32 a) {
    u32 exponent = 0;
    const f32 reduced = reduced_exp(a, 191, exponent);
    return reduced * bit_cast<f32>(exponent << 23);
}

// As in exp, a result that vanishes is not left to underflow.
KILN_FN f32 lowering_of(f32 x) { return x > 10.1F ? 0 : 0x1p-64F; }

#endif

// With t = 1 / (1 + 3x/8), erfc(x) exp(x^2) is t (t + (1 - t) g(t)) for a smooth g; the series is its minimax fit.
KILN_FN f32 erfc(f32 a) {
    f32 x = bit_cast<f32>(bit_cast<u32>(a) & 0x7fffffffU);
    const f32 scale = lowering_of(x);
    x = x > 10.1F ? 10.1F : x;
    const f32 t = inverse(1 + 0.375F * x);
    f32 series = 0.22516786F - t * 0.06137073F;
    series = 0.022005878F + t * (-0.2056436F + t * series);
    series = -0.37253067F + t * (-0.25053316F + t * series);
    series = 0.2116125F + t * (-0.5777209F + t * series);
    // What the square rounds away would be a large error in its exponential.
    const f32 square = x * x, tail = t * (t + 0.375F * x * t * series) * raised_exp(-square);
    const f32 upper = fused(tail, fused(-x, x, square), tail) * scale;
    return a < 0 ? 2 - upper : upper;
}

}  // namespace kiln::prelude
