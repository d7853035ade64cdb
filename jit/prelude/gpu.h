// A GPU's threads. Follows types.h.
#define KILN_LANES KILN_UNROLL for (int l = 0; l < lanes; ++l)
#define KILN_EACH_LANE KILN_LANES

namespace kiln::prelude {

KILN_FN idx team_rank() { return idx(team == block ? threadIdx.x : threadIdx.x % team); }
KILN_FN idx team_number(u32 backwards = 0) {
    const auto number = idx(backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
    return team == block ? number : number * (block / team) + idx(threadIdx.x / team);
}

// Always true. The compilers may move a read-only load ahead of the wait, but not ahead of a branch on its result.
KILN_FN bool await_earlier_work() {
    u32 depth = 1;
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; mov.u32 %0, %%nctaid.z;" : "=r"(depth)::"memory");
#endif
    return depth != 0;
}

template <class T>
__device__ T discarded;

// Under a branch, the store would take its loads with it, and they would no longer be under way beside the others.
template <class T, class Given>
KILN_FN void store_unless(bool is_skipped, T* to, Given value) {
    *(is_skipped ? &discarded<T> : to) = value;
}

template <class T>
KILN_FN T* aligned(T* pointer) {
    return static_cast<T*>(__builtin_assume_aligned(pointer, 16));
}

}  // namespace kiln::prelude
