#include "runtime/calls/request.hpp"

#include <pthread.h>
#include <sys/random.h>

#include <cstring>

#include "expr/limits.hpp"
#include "expr/prelude.hpp"

namespace kiln::runtime {
namespace {

void sign_other(const kiln_value* value, PlanKey& key, Leaves& leaves);

inline void sign_value(const kiln_value* value, PlanKey& key, Leaves& leaves) {
    if (!value || (value->kind != KILN_KIND_TENSOR && value->kind != KILN_KIND_TEXTS))
        return sign_other(value, key, leaves);
    const Tensor& tensor = value->tensor;
    const auto& [shape, strides] = *tensor.geometry;
    const std::size_t axes = shape.size();
    std::uint64_t* word = key.extend(1 + 2 * axes);
    *word++ = value->kind | unsigned(tensor.dtype) << 8 | unsigned(is_aligned(tensor)) << 16 | axes << 24;
    for (std::size_t axis = 0; axis < axes; ++axis) {
        *word++ = shape[axis];
        *word++ = strides[axis];
    }
    leaves.push_back(value);
}

void sign_other(const kiln_value* value, PlanKey& key, Leaves& leaves) {
    const kiln_kind kind = value ? value->kind : KILN_KIND_NONE;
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
        for (const Value& item : value->items) {
            if (key.size() > 2 * expr::max_source_bytes)
                fail(ErrorKind::Limit,
                     "the arguments are past the limit of 200,000 nodes; pass an array in place of a long list");
            sign_value(item.get(), key, leaves);
        }
    }
}

}  // namespace

void PlanKey::add_bytes(std::string_view text) {
    const std::size_t count = (text.size() + 7) / 8;
    std::uint64_t* const words = extend(count);
    words[count - 1] = 0;
    std::memcpy(words, text.data(), text.size());
}

void sign(const Request& request, PlanKey& key, Leaves& leaves) {
    if (request.values.size() > expr::max_arguments)
        fail(ErrorKind::Limit, "{} arguments are past the limit of 256", request.values.size());
    if (!request.function || request.function->kind != KILN_KIND_FUNCTION)
        fail(ErrorKind::Type, "{} is not a function", describe(request.function));
    sign_value(request.function, key, leaves);
    key.add(request.values.size());
    for (const kiln_value* value : request.values) sign_value(value, key, leaves);
    for (std::size_t i = 0; request.names && i < request.values.size(); ++i) {
        if (!request.names[i] || !*request.names[i]) continue;
        key.add(i);
        key.add(request.names[i]);
    }
    // Answers may follow.
    key.add(request.values.size());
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
