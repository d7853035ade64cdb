#pragma once

#include <boost/container/small_vector.hpp>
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
using Leaves = boost::container::small_vector<const kiln_value*, 16>;
inline constexpr std::int64_t seed_position = 0, stream_position = 1, first_leaf_position = 2;

// What plans are kept by. A short one is made without the heap.
class PlanKey {
public:
    // A vector's own push_back is not inlined, and a key is made in every call.
    void add(std::uint64_t word) {
        if (size_ == words_.size()) grow();
        words_[size_++] = word;
    }
    void add(std::string_view text);
    std::string_view bytes() const { return {reinterpret_cast<const char*>(words_.data()), 8 * size_}; }
    std::size_t size() const { return size_; }
    void shorten(std::size_t size) { size_ = size; }

private:
    void grow();

    boost::container::small_vector<std::uint64_t, 64> words_{64, boost::container::default_init};
    std::size_t size_ = 0;
};

// Appends all that a plan for this request depends on to `key`, and its leaves to `leaves`.
void sign(const Request& request, PlanKey& key, Leaves& leaves);

inline bool is_aligned(const Tensor& tensor) { return reinterpret_cast<std::uintptr_t>(tensor.data) % 16 == 0; }

std::uint64_t fresh_seed();
// A stream of random numbers for each label.
std::uint64_t derive_stream(std::uint64_t stream, std::string_view label);

}  // namespace kiln::runtime
