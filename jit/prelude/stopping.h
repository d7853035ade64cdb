// How a long loop learns that its call has failed or was stopped. Follows cpu.h or gpu.h.

namespace kiln::prelude {

template <class Counter, class End>
KILN_FN int run_from(Counter first, End end, int most) {
    return end <= first ? 0 : end - first > most ? most : int(end - first);
}

KILN_FN bool goes_on(i64* fault, u32& pauses) {
#ifndef __CUDACC_RTC__
    // The caller's thread works too, so it is from here that it attends to its host.
    if (__builtin_expect(++pauses % 16 == 0, 0)) reinterpret_cast<void (*)()>(fault[3])();
#endif
    return *static_cast<volatile i64*>(fault) == 0;
}

}  // namespace kiln::prelude
