// Writes to words that other threads of a GPU may write too. Follows types.h.
namespace kiln::prelude {

KILN_FN void report(i64* fault, i64 check, i64 first, i64 second) {
    if (*static_cast<volatile i64*>(fault) != 0 || atomicCAS(reinterpret_cast<u64*>(fault), 0, check) != 0) return;
    fault[1] = first;
    fault[2] = second;
}

template <class T>
KILN_FN void add_atomically(T* to, T amount) {
    if (amount != 0) atomicAdd(reinterpret_cast<Wrap<T>*>(to), Wrap<T>(amount));
}

}  // namespace kiln::prelude
