// A float32 division that is quick to compile, since the assembler takes 10 ms over its own. Follows types.h.
namespace kiln::prelude {

// Newton's steps in float64 come near enough to round correctly. They give NaN for an infinity or a divisor of 0, and
// lose the sign of a 0; the first estimate is right for all of those.
KILN_FN f32 brief_quotient(f32 a, f32 b) {
    f64 rough, fine;
    asm("{ .reg .f64 r, e, minus; rcp.approx.ftz.f64 r, %3; mul.rn.f64 %0, %2, r; neg.f64 minus, %3;"
        "fma.rn.f64 e, minus, r, 1.0; fma.rn.f64 e, e, e, e; fma.rn.f64 r, r, e, r;"
        "mul.rn.f64 %1, %2, r; fma.rn.f64 e, minus, %1, %2; fma.rn.f64 %1, e, r, %1; }"
        : "=&d"(rough), "=&d"(fine)
        : "d"(f64(a)), "d"(f64(b)));
    return f32(fine < 0 || fine > 0 ? fine : rough);
}

}  // namespace kiln::prelude
