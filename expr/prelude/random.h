// Counter-based random numbers. Follows maths.h.
#ifndef KILN_PRELUDE_RANDOM
#define KILN_PRELUDE_RANDOM

namespace kiln::prelude {

struct Block {
    u32 x, y, z, w;
};

KILN_FN u32 round_key(u64 seed, u32 round, int half) {
    return half == 0 ? u32(seed) + round * 0x9E3779B9U : u32(seed >> 32) + round * 0xBB67AE85U;
}

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). The seed is the key; `number` and `stream` are the counter.
template <class Key>
KILN_FN Block philox(const Key& seed, u64 stream, u64 number) {
#ifdef __CUDACC_RTC__
    using Word = u32;
#else
    // Only the low half counts. Left wide, a word stays in the lanes that a CPU's vector products use.
    using Word = u64;
#endif
    Word x = number, y = number >> 32, z = stream, w = stream >> 32;
    KILN_UNROLL
    for (u32 round = 0; round < 10; ++round) {
        const u64 first = u64(u32(x)) * 0xD2511F53U, second = u64(u32(z)) * 0xCD9E8D57U;
        x = Word(second >> 32) ^ y ^ round_key(seed, round, 0);
        z = Word(first >> 32) ^ w ^ round_key(seed, round, 1);
        y = second;
        w = first;
    }
    return {u32(x), u32(y), u32(z), u32(w)};
}

// Box and Muller's transform. The radius comes from a uniform strictly above 0, so normals are finite.
KILN_FN void normal_pair(u32 radius_bits, u32 angle_bits, f32* out) {
    const f32 unit = f32(radius_bits) * 0x1p-32F + 0x1p-33F;
#ifdef __CUDACC_RTC__
    const f32 angle = f32(i32(angle_bits)) * (3.14159265358979F * 0x1p-31F);
    // Near 1 the hardware's logarithm has too few digits left, and two terms of the series have enough.
    f32 logarithm, radius;
    asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(logarithm) : "f"(unit));
    const f32 square = unit > 0.998F ? (1 - unit) * (3 - unit) : -1.38629436F * logarithm;
    asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(radius) : "f"(square));
    out[0] = radius * __cosf(angle);
    out[1] = radius * __sinf(angle);
#else
    // The angle's top bits count quarter turns, and what is left is small enough for short series.
    const u32 quarters = (angle_bits + 0x20000000U) & 0xc0000000U;
    const f32 rest = f32(i32(angle_bits - quarters)) * (3.14159265358979F * 0x1p-31F), square = rest * rest;
    const f32 sine = rest + rest * square * (-0.16666655F + square * (0.008332161F + square * -0.00019515296F));
    const f32 cosine = 1 + square * (-0.49999896F + square * (0.041656297F + square * -0.0013597823F));
    const f32 radius = bit_cast<f32>(bit_cast<u32>(sqrt(-2.0F * log(unit))) ^ (quarters & 0x80000000U));
    const bool is_odd = (quarters & 0x40000000U) != 0;
    out[0] = radius * (is_odd ? -sine : cosine);
    out[1] = radius * (is_odd ? cosine : sine);
#endif
}

// `expand` turns one block into 16 bytes of draws: raw bits for the integer types, normals for the floats.
KILN_FN void expand(Block block, u32* out) {
    out[0] = block.x;
    out[1] = block.y;
    out[2] = block.z;
    out[3] = block.w;
}

KILN_FN void expand(Block block, u64* out) {
    out[0] = u64(block.y) << 32 | block.x;
    out[1] = u64(block.w) << 32 | block.z;
}

KILN_FN void expand(Block block, f32* out) {
    normal_pair(block.x, block.y, out);
    normal_pair(block.z, block.w, out + 2);
}

KILN_FN void expand(Block block, f64* out) {
    u64 bits[2];
    expand(block, bits);
    const f64 radius = sqrt(-2.0 * log(f64(bits[0]) * 0x1p-64 + 0x1p-65));
    const f64 angle = f64(i64(bits[1])) * (3.141592653589793 * 0x1p-63);
    out[0] = radius * cos(angle);
    out[1] = radius * sin(angle);
}

// The draw at one position of a stream.
template <class T>
KILN_FN T draw(u64 seed, u64 stream, u64 position) {
    constexpr u64 per_block = 16 / sizeof(T);
    T out[per_block];
    expand(philox(seed, stream, position / per_block), out);
    const T low = position & 1 ? out[1] : out[0];
    const T high = position & 1 ? out[per_block - 1] : out[per_block - 2];
    return position & 2 ? high : low;
}

}  // namespace kiln::prelude

#endif
