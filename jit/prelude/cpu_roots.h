// Reciprocal square roots from AVX-512's estimate, which spares the divider. Follows maths.h, and overloads its own.
#ifdef __AVX512F__
namespace kiln::prelude {

// Within 2^-14, subnormals included. jit/clang/instructions.cpp puts the instruction in their place.
extern "C" __attribute__((const)) f32 kiln_estimate_root32(f32);
extern "C" __attribute__((const)) f64 kiln_estimate_root64(f64);

// 1 - a guess^2. For zero and infinity that is NaN, and the guess is right: any positive number leaves it so.
template <class T>
KILN_FN T miss_of(T guess, T a) {
    const T miss = __builtin_elementwise_fma(-a * guess, guess, T(1));
    return miss < 1 ? miss : 1;
}

// Each takes the series of (1 - miss)^(-1/2) as far as its type needs.
KILN_FN f32 reciprocal_root(f32 a) {
    const f32 guess = kiln_estimate_root32(a);
    return __builtin_fmaf(0.5F * guess, miss_of(guess, a), guess);
}

KILN_FN f64 reciprocal_root(f64 a) {
    const f64 guess = kiln_estimate_root64(a), miss = miss_of(guess, a);
    return __builtin_fma(guess * miss, 0.5 + miss * (0.375 + miss * (0.3125 + miss * 0.2734375)), guess);
}

}  // namespace kiln::prelude
#endif
