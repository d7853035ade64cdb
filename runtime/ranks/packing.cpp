#include "runtime/ranks/packing.hpp"

#include <cstring>

#include "runtime/calls/engine.hpp"
#include "runtime/devices.hpp"

namespace kiln::runtime {
namespace {

template <class T>
void append_bytes(std::string& bytes, const T& item) {
    bytes.append(reinterpret_cast<const char*>(&item), sizeof item);
}

void pack_text(std::string_view text, std::string& bytes) {
    append_bytes(bytes, text.size());
    bytes += text;
}

std::string_view take_bytes(std::string_view& bytes, std::size_t count) {
    const std::string_view front = bytes.substr(0, count);
    bytes.remove_prefix(front.size());
    return front;
}

template <class T>
T take(std::string_view& bytes) {
    T item{};
    take_bytes(bytes, sizeof item).copy(reinterpret_cast<char*>(&item), sizeof item);
    return item;
}

std::string take_text(std::string_view& bytes) { return std::string(take_bytes(bytes, take<std::size_t>(bytes))); }

Value unpack_tensor(std::string_view& bytes, Elements elements) {
    const auto dtype = take<DType>(bytes);
    Shape shape(take<std::size_t>(bytes));
    for (std::int64_t& extent : shape) extent = take<std::int64_t>(bytes);
    Tensor tensor = Tensor::empty(host_device(), dtype, std::move(shape));
    if (elements == Elements::Kept)
        take_bytes(bytes, tensor.bytes()).copy(static_cast<char*>(tensor.data), tensor.bytes());
    else
        std::memset(tensor.data, 0, tensor.bytes());
    return make_tensor(std::move(tensor));
}

}  // namespace

void pack(const Value& value, Elements elements, std::string& bytes) {
    const kiln_kind kind = kind_of(value);
    if (kind > KILN_KIND_FUNCTION || (kind == KILN_KIND_FUNCTION && value->formula->program->source->text.empty()))
        fail(ErrorKind::Type, "{} cannot be sent to another rank", describe(value));
    append_bytes(bytes, kind);
    if (kind == KILN_KIND_NONE) return;
    if (is_number(value)) return append_bytes(bytes, elements == Elements::Kept ? value->number : expr::Scalar());
    if (kind == KILN_KIND_STRING) return pack_text(value->text, bytes);
    if (kind == KILN_KIND_TENSOR) {
        append_bytes(bytes, value->tensor.dtype);
        append_bytes(bytes, value->tensor.shape().size());
        for (const std::int64_t extent : value->tensor.shape()) append_bytes(bytes, extent);
        if (elements == Elements::Dropped || value->tensor.size() == 0) return;
        const Tensor dense = value->tensor.dense_on_host();
        bytes.append(static_cast<const char*>(dense.data), dense.bytes());
        return;
    }
    append_bytes(bytes, value->items.size());
    for (std::size_t i = 0; i < value->items.size(); ++i) {
        if (kind >= KILN_KIND_RECORD) pack_text(value->names[i], bytes);
        pack(value->items[i], elements, bytes);
    }
    if (kind != KILN_KIND_FUNCTION) return;
    pack_text(value->formula->program->source->text, bytes);
    pack_text(value->text, bytes);
}

Value unpack(std::string_view& bytes, Elements elements) {
    const auto kind = take<kiln_kind>(bytes);
    switch (kind) {
    case KILN_KIND_NONE: return nullptr;
    case KILN_KIND_BOOL: return make_number(take<expr::Scalar>(bytes), DType::Bool);
    case KILN_KIND_INT: return make_number(take<expr::Scalar>(bytes), DType::I64);
    case KILN_KIND_FLOAT: return make_number(take<expr::Scalar>(bytes), DType::F64);
    case KILN_KIND_STRING: return make_string(take_text(bytes));
    case KILN_KIND_TENSOR: return unpack_tensor(bytes, elements);
    default: break;
    }
    Values items(take<std::size_t>(bytes));
    std::vector<std::string> names;
    for (Value& item : items) {
        if (kind >= KILN_KIND_RECORD) names.push_back(take_text(bytes));
        item = unpack(bytes, elements);
    }
    if (kind != KILN_KIND_FUNCTION) return make_container(kind, std::move(items), std::move(names));
    auto formula = parse_formula({"a function from another rank", take_text(bytes)});
    return make_function(std::move(formula), take_text(bytes),
                         fields_of(make_container(KILN_KIND_RECORD, std::move(items), std::move(names))));
}

}  // namespace kiln::runtime
