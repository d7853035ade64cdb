#include "runtime/calls/request.hpp"

#include <pthread.h>
#include <sys/random.h>

#include "expr/limits.hpp"
#include "expr/prelude.hpp"

namespace kiln::runtime {
namespace {

void append_text(std::string& signature, std::string_view text) {
    append_bytes(signature, std::uint32_t(text.size()));
    signature += text;
}

void sign_value(const kiln_value* value, std::string& signature, Leaves& leaves) {
    if (signature.size() > 16 * expr::max_source_bytes)
        fail(ErrorKind::Limit,
             "the arguments are past the limit of 200,000 nodes; pass an array in place of a long list");
    signature += char(kiln_kind_of(value));
    switch (kiln_kind_of(value)) {
    case KILN_KIND_NONE: return;
    case KILN_KIND_STRING: return append_text(signature, value->text);
    case KILN_KIND_TEXTS:
    case KILN_KIND_TENSOR: {
        const Tensor& tensor = value->tensor;
        append_bytes(signature, std::array{char(tensor.dtype), char(tensor.shape().size()), char(is_aligned(tensor))});
        for (const Shape* numbers : {&tensor.shape(), &tensor.strides()})
            signature.append(reinterpret_cast<const char*>(numbers->data()), numbers->size() * sizeof(std::int64_t));
        [[fallthrough]];
    }
    case KILN_KIND_BOOL:
    case KILN_KIND_INT:
    case KILN_KIND_FLOAT: return leaves.push_back(value);
    case KILN_KIND_SOURCE:
    case KILN_KIND_SINK: return;
    case KILN_KIND_FUNCTION:
        append_bytes(signature, value->formula->identity);
        append_text(signature, value->text);
        [[fallthrough]];
    default:
        append_bytes(signature, std::uint32_t(value->items.size()));
        for (const std::string& name : value->names) append_text(signature, name);
        for (const Value& item : value->items) sign_value(item.get(), signature, leaves);
    }
}

}  // namespace

void sign(const Request& request, std::string& signature, Leaves& leaves) {
    if (request.values.size() > expr::max_arguments)
        fail(ErrorKind::Limit, "{} arguments are past the limit of 256", request.values.size());
    if (kiln_kind_of(request.function) != KILN_KIND_FUNCTION)
        fail(ErrorKind::Type, "{} is not a function", describe(request.function));
    sign_value(request.function, signature, leaves);
    append_bytes(signature, std::uint32_t(request.values.size()));
    for (std::size_t i = 0; i < request.values.size(); ++i) {
        append_text(signature, request.names && request.names[i] ? request.names[i] : "");
        sign_value(request.values[i], signature, leaves);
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
