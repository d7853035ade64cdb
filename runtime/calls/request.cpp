#include "runtime/calls/request.hpp"

#include <pthread.h>
#include <sys/random.h>

#include "expr/limits.hpp"
#include "expr/prelude.hpp"

namespace kiln::runtime {
namespace {

void sign_value(const kiln_value* value, PlanKey& key, Leaves& leaves) {
    if (key.size() > 2 * expr::max_source_bytes)
        fail(ErrorKind::Limit,
             "the arguments are past the limit of 200,000 nodes; pass an array in place of a long list");
    const kiln_kind kind = kiln_kind_of(value);
    if (kind == KILN_KIND_TENSOR || kind == KILN_KIND_TEXTS) {
        const Tensor& tensor = value->tensor;
        key.add(kind | unsigned(tensor.dtype) << 8 | unsigned(is_aligned(tensor)) << 16 | tensor.shape().size() << 24);
        for (const std::int64_t extent : tensor.shape()) key.add(extent);
        for (const std::int64_t stride : tensor.strides()) key.add(stride);
        return leaves.push_back(value);
    }
    key.add(kind);
    switch (kind) {
    case KILN_KIND_STRING: return key.add(value->text);
    case KILN_KIND_BOOL:
    case KILN_KIND_INT:
    case KILN_KIND_FLOAT: return leaves.push_back(value);
    case KILN_KIND_NONE:
    case KILN_KIND_SOURCE:
    case KILN_KIND_SINK: return;
    case KILN_KIND_FUNCTION:
        key.add(value->formula->identity);
        key.add(value->text);
        [[fallthrough]];
    default:
        key.add(value->items.size());
        for (const std::string& name : value->names) key.add(name);
        for (const Value& item : value->items) sign_value(item.get(), key, leaves);
    }
}

}  // namespace

void PlanKey::add(std::string_view text) {
    add(text.size());
    for (std::size_t at = 0; at < text.size(); at += 8) {
        std::uint64_t word = 0;
        text.copy(reinterpret_cast<char*>(&word), sizeof word, at);
        add(word);
    }
}

void PlanKey::grow() { words_.resize(2 * size_); }

void sign(const Request& request, PlanKey& key, Leaves& leaves) {
    if (request.values.size() > expr::max_arguments)
        fail(ErrorKind::Limit, "{} arguments are past the limit of 256", request.values.size());
    if (kiln_kind_of(request.function) != KILN_KIND_FUNCTION)
        fail(ErrorKind::Type, "{} is not a function", describe(request.function));
    sign_value(request.function, key, leaves);
    key.add(request.values.size());
    for (std::size_t i = 0; i < request.values.size(); ++i) {
        key.add(request.names && request.names[i] ? request.names[i] : "");
        sign_value(request.values[i], key, leaves);
    }
}

// A system call can cost as much as a small kernel, so the system is asked once in each process.
std::uint64_t fresh_seed() {
    static std::atomic<std::uint64_t> key = 0, taken = 0;
    [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { key = 0; });
    if (key == 0) {
        std::uint64_t drawn = 0;
        if (getrandom(&drawn, sizeof drawn, 0) != sizeof drawn)
            fail(ErrorKind::Io, "the system gave no random seed; set one");
        key = drawn;
    }
    return prelude::mix(key.load(), ++taken);
}

std::uint64_t derive_stream(std::uint64_t stream, std::string_view label) {
    for (const unsigned char byte : label) stream = prelude::mix(stream, byte);
    return prelude::mix(stream, label.size());
}

}  // namespace kiln::runtime
