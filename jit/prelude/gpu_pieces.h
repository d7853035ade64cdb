// How a piece of a stitched kernel takes and gives its values: by names that are later replaced with registers. Follows
// types.h.
namespace kiln::prelude {

template <class T, int number>
KILN_FN T operand() {
    if constexpr (sizeof(T) == 8) {
        u64 bits;
        asm("mov.b64 %0, kiln_operand_%1;" : "=l"(bits) : "n"(number));
        return bit_cast<T>(bits);
    } else {
        u32 bits;
        asm("mov.b32 %0, kiln_operand_%1;" : "=r"(bits) : "n"(number));
        if constexpr (sizeof(T) == 4)
            return bit_cast<T>(bits);
        else
            return T(bits);
    }
}

template <class T>
KILN_FN void give(T value) {
    if constexpr (sizeof(T) == 8)
        asm volatile("mov.b64 kiln_result, %0;" ::"l"(bit_cast<u64>(value)));
    else if constexpr (sizeof(T) == 4)
        asm volatile("mov.b32 kiln_result, %0;" ::"r"(bit_cast<u32>(value)));
    else
        asm volatile("mov.b32 kiln_result, %0;" ::"r"(u32(value)));
}

// A return would only end the piece.
KILN_FN void end_thread() { asm volatile("exit;" ::: "memory"); }

}  // namespace kiln::prelude
