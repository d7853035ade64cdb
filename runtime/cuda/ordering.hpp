#pragma once

// Work that needs a sort on the GPU. CUB is slow to compile, so nvcc builds it ahead, into a library of its own.

#include <cstdint>
#include <functional>

#include "expr/dtype.hpp"

namespace kiln::runtime {

struct Ordering {
    enum Task : std::uint8_t { Sort, AddInOrder, KeepLast };

    Task task;
    // Of the result.
    expr::DType dtype;
    std::int64_t count;
    // Of a row that is sorted, or of the array that is scattered into.
    std::int64_t length;
    // For a scatter, its int64 indices.
    const void* keys;
    const void* values;
    void* result;
    // Null unless a sort's order is wanted.
    std::int64_t* order;
    void* stream;
    // Room that lasts for the job.
    std::function<void*(std::size_t)> allocate;
};

}  // namespace kiln::runtime

// Gives what went wrong, or null.
extern "C" __attribute__((visibility("default"))) const char* kiln_order(const kiln::runtime::Ordering& job);
