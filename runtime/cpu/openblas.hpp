#pragma once

// OpenBLAS's Fortran interface.

#include "runtime/product.hpp"
#include "runtime/shared_library.hpp"

namespace kiln::runtime {

inline const SharedLibrary& openblas() {
    static const SharedLibrary library("libopenblas.so.0",
                                       "products and factorisations on the CPU need the package libopenblas0");
    return library;
}

template <class T>
const void* by_reference(const T& value) {
    if constexpr (std::is_pointer_v<T> || std::is_array_v<T>)
        return value;
    else
        return &value;
}

// One routine for one dtype. Fortran takes everything by reference, and then the length of each string.
class Fortran {
public:
    Fortran(DType dtype, const char* name) : entry_(openblas().address(blas_letter(dtype) + std::string(name) + "_")) {}

    template <class... Args>
    void operator()(const Args&... args) const {
        using Length = std::size_t;
        reinterpret_cast<void (*)(decltype(by_reference(args))..., Length, Length, Length, Length)>(entry_)(
            by_reference(args)..., 1, 1, 1, 1);
    }

private:
    void* entry_;
};

void multiply_on_cpu(NodeRef node, const Operands& operands, const Operand& result, int workers);

}  // namespace kiln::runtime
