#pragma once

#include <optional>
#include <span>

#include "runtime/value.hpp"

namespace kiln::runtime {

struct Options {
    // Null for the runtime's.
    Device* device = nullptr;
    std::optional<DType> dtype = {};
    // Unset is accurate.
    std::optional<bool> fast = {};
    int threads = 0;
    std::optional<std::uint64_t> seed = {};
    std::uint64_t stream = 0;
    // Whether the seed was drawn for the caller, who gave none.
    bool is_seed_fresh = false;
    // In seconds, or 0.
    double timeout = 0;
};

// A call, as the C interface gives it.
struct Request {
    kiln_value* function;
    std::span<kiln_value* const> values = {};
    // Null, or a name or null for each value.
    const char* const* names = nullptr;
    std::span<kiln_value* const> outputs = {};
};

// The numbers and tensors of a request, in the order of a walk through it. A graph's Argument and Input nodes hold
// positions in this list, which come after these two.
using Leaves = std::vector<const kiln_value*>;
inline constexpr std::int64_t seed_position = 0, stream_position = 1, first_leaf_position = 2;

// Appends all that a plan for this request depends on to `signature`, and its leaves to `leaves`.
void sign(const Request& request, std::string& signature, Leaves& leaves);

template <class T>
void append_bytes(std::string& signature, const T& item) {
    signature.append(reinterpret_cast<const char*>(&item), sizeof item);
}

inline bool is_aligned(const Tensor& tensor) { return reinterpret_cast<std::uintptr_t>(tensor.data) % 16 == 0; }

std::uint64_t fresh_seed();
// A stream of random numbers for each label.
std::uint64_t derive_stream(std::uint64_t stream, std::string_view label);

}  // namespace kiln::runtime
