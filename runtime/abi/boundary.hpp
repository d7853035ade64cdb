#pragma once

// Errors and structs on their way across the C interface.

#include <kiln/kiln.h>

#include <cstring>
#include <filesystem>
#include <optional>

#include "runtime/value.hpp"

struct kiln_error {
    kiln_error_kind kind;
    std::string message;
    int line, column;
};

namespace kiln::runtime {

// The exception being handled, as an error.
kiln_error* current_error() noexcept;
// An error that a plugin or a host returned, if there is one. These free it.
std::optional<expr::Error> taken_over(kiln_error* error);
void rethrow(kiln_error* error);

template <class Work>
kiln_error* guarded(Work work) noexcept {
    try {
        work();
        return nullptr;
    } catch (...) {
        return current_error();
    }
}

// Hands the caller a reference to the value that `work` gives.
template <class Work>
kiln_error* giving(kiln_value** result, Work work) noexcept {
    return guarded([&] { *result = Value(work()).detach(); });
}

// A struct from a caller that was built against an older or a newer header.
template <class Struct>
Struct sized(const Struct* given) {
    if (given && given->size >= sizeof(Struct)) return *given;
    Struct own{};
    if (given) std::memcpy(&own, given, given->size);
    return own;
}

inline kiln_dtype to_c(DType dtype) { return kiln_dtype(int(dtype) + 1); }
DType from_c(kiln_dtype dtype);

}  // namespace kiln::runtime
