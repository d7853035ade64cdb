#pragma once

#include <optional>
#include <span>

#include "runtime/calls/short_list.hpp"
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
using Leaves = ShortList<const kiln_value*, 16>;
inline constexpr std::int64_t seed_position = 0, stream_position = 1, first_leaf_position = 2;

// What plans are kept by.
class PlanKey : public ShortList<std::uint64_t, 64> {
public:
    void add(std::uint64_t word) { push_back(word); }
    void add(std::string_view text) {
        add(text.size());
        if (!text.empty()) add_bytes(text);
    }
    std::string_view bytes() const { return {reinterpret_cast<const char*>(begin()), 8 * size()}; }

private:
    void add_bytes(std::string_view text);
};

// Appends all that a plan for this request depends on to `key`, and its leaves to `leaves`.
void sign(const Request& request, PlanKey& key, Leaves& leaves);

inline bool is_aligned(const Tensor& tensor) { return reinterpret_cast<std::uintptr_t>(tensor.data) % 16 == 0; }

std::uint64_t fresh_seed();
// A stream of random numbers for each label.
std::uint64_t derive_stream(std::uint64_t stream, std::string_view label);

}  // namespace kiln::runtime
