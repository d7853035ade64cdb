// The C interface's values, tensors and files.

#include <algorithm>

#include "expr/limits.hpp"
#include "runtime/abi/boundary.hpp"
#include "runtime/devices.hpp"
#include "runtime/files/files.hpp"
#include "runtime/files/mapping.hpp"

using namespace kiln;
using namespace kiln::runtime;

namespace {

// DLPack's code for each kind of number.
std::uint8_t code_of(DType dtype) {
    if (dtype == DType::Bool) return 6;
    if (dtype == DType::BF16) return 4;
    return kind_of(dtype) == expr::Complex ? 5 : is_inexact(dtype) ? 2 : is_unsigned(dtype) ? 1 : 0;
}

// Each dtype's code and bits.
const auto& dlpack_dtypes() {
    static const auto all = [] {
        std::array<std::pair<std::uint8_t, std::uint8_t>, expr::dtype_count> each;
        for (int number = 0; number < expr::dtype_count; ++number)
            each.at(number) = {code_of(DType(number)), 8 * size_of(DType(number))};
        return each;
    }();
    return all;
}

bool is_dtype(kiln_dtype dtype) { return dtype > KILN_NO_DTYPE && int(dtype) <= expr::dtype_count; }

bool has_geometry(const kiln_tensor& given, const Geometry& geometry) {
    bool is_same = std::ssize(geometry.shape) == given.ndim;
    for (int axis = 0; is_same && axis < given.ndim; ++axis)
        is_same = geometry.shape[axis] == given.shape[axis] && geometry.strides[axis] == given.strides[axis];
    return is_same;
}

// A loop wraps arrays of the same few shapes again and again.
std::shared_ptr<const Geometry> geometry_of(const kiln_tensor& given) {
    static std::mutex mutex;
    static auto& recent = *new std::array<std::shared_ptr<const Geometry>, 4>;
    const std::lock_guard lock(mutex);
    for (const auto& known : recent)
        if (known && given.strides && has_geometry(given, *known)) return known;
    Geometry fresh{{given.shape, given.shape + given.ndim}};
    expr::check_shape(fresh.shape);
    fresh.strides = given.strides ? Shape(given.strides, given.strides + given.ndim) : expr::dense_strides(fresh.shape);
    std::shift_right(recent.begin(), recent.end(), 1);
    return recent[0] = std::make_shared<const Geometry>(std::move(fresh));
}

Tensor view_of(const kiln_tensor& given) {
    if (given.device_type != KILN_HOST && given.device_type != KILN_CUDA)
        fail(ErrorKind::Value, "kiln cannot use memory of DLPack's device type {}", given.device_type);
    if (given.ndim < 0 || given.ndim > int(expr::max_dimensions))
        fail(ErrorKind::Limit, "{} dimensions are past the limit of 16", given.ndim);
    const DType dtype = from_c(kiln_tensor_dtype(&given));
    std::shared_ptr<const Geometry> geometry = geometry_of(given);
    char* const data = static_cast<char*>(given.data) + given.byte_offset;
    if ((!given.data || reinterpret_cast<std::uintptr_t>(data) % size_of(real_of(dtype)) != 0) &&
        expr::element_count(geometry->shape) > 0)
        fail(ErrorKind::Value, "the array's address is null, or not a multiple of its element's size; pass a copy");
    return {given.device_type == KILN_HOST ? &host_device() : &gpu_device(given.device_id), dtype, data,
            std::move(geometry)};
}

bool has_items(const kiln_value* value) {
    return kiln_kind_of(value) >= KILN_KIND_CSR && value->kind <= KILN_KIND_RECORD;
}

const kiln_rows& rows_of(kiln_value* value, kiln_kind kind) {
    if (kiln_kind_of(value) != kind)
        fail(ErrorKind::Type, "expected a {} of rows, but got {}", kind == KILN_KIND_SOURCE ? "source" : "sink",
             describe(value));
    return *value->rows;
}

}  // namespace

DType kiln::runtime::from_c(kiln_dtype dtype) {
    if (!is_dtype(dtype)) fail(ErrorKind::Type, "the dtype is not one that kiln has");
    return DType(dtype - 1);
}

const char* kiln_version() { return KILN_VERSION; }
const char* kiln_dtype_name(kiln_dtype dtype) { return is_dtype(dtype) ? name_of(from_c(dtype)).data() : ""; }

kiln_dtype kiln_dtype_named(const char* name) {
    const auto dtype = expr::dtype_named(name);
    return dtype ? to_c(*dtype) : KILN_NO_DTYPE;
}

void kiln_tensor_set_dtype(kiln_tensor* tensor, kiln_dtype dtype) {
    tensor->dtype_lanes = is_dtype(dtype);
    if (is_dtype(dtype)) std::tie(tensor->dtype_code, tensor->dtype_bits) = dlpack_dtypes()[dtype - 1];
}

kiln_dtype kiln_tensor_dtype(const kiln_tensor* tensor) {
    const auto& all = dlpack_dtypes();
    const auto found = std::ranges::find(all, std::pair(tensor->dtype_code, tensor->dtype_bits));
    return found != all.end() && tensor->dtype_lanes == 1 ? to_c(DType(found - all.begin())) : KILN_NO_DTYPE;
}

kiln_value* kiln_retain(kiln_value* value) { return Value(value).detach(); }
void kiln_release(kiln_value* value) { const Value released(value, false); }
kiln_kind kiln_kind_of(const kiln_value* value) { return value ? value->kind : KILN_KIND_NONE; }

kiln_value* kiln_make_bool(int value) { return make_bool(value != 0).detach(); }
kiln_value* kiln_make_int(int64_t value) { return make_int(value).detach(); }
kiln_value* kiln_make_float(double value) { return make_float(value).detach(); }
kiln_value* kiln_make_string(const char* text, size_t length) { return make_string({text, text + length}).detach(); }

kiln_error* kiln_collect(kiln_kind kind, size_t count, kiln_value* const* items, const char* const* names,
                         kiln_value** result) {
    return giving(result, [&] {
        if (kind < KILN_KIND_CSR || kind > KILN_KIND_RECORD)
            fail(ErrorKind::Type, "only a list, a column of text, a record or a CSR matrix has items");
        if (kind != KILN_KIND_RECORD) return make_container(kind, {items, items + count});
        Fields fields;
        for (size_t i = 0; i < count; ++i) fields.emplace_back(names[i], items[i]);
        return make_record(std::move(fields));
    });
}

kiln_error* kiln_as_int(kiln_value* value, int64_t* result) {
    return guarded([&] { *result = as_int(value); });
}
kiln_error* kiln_as_float(kiln_value* value, double* result) {
    return guarded([&] { *result = as_float(value); });
}

kiln_error* kiln_as_string(kiln_value* value, const char** text, size_t* length) {
    return guarded([&] {
        *text = as_string(value).c_str();
        if (length) *length = value->text.size();
    });
}

kiln_error* kiln_as_tensor(kiln_value* value, kiln_tensor* result) {
    return guarded([&] {
        const Tensor& tensor = as_tensor(value);
        *result = {tensor.data,
                   tensor.device->target.gpu ? KILN_CUDA : KILN_HOST,
                   tensor.device->ordinal,
                   int32_t(tensor.shape().size()),
                   0,
                   0,
                   0,
                   tensor.shape().data(),
                   tensor.strides().data(),
                   0};
        kiln_tensor_set_dtype(result, to_c(tensor.dtype));
    });
}

size_t kiln_count(const kiln_value* value) { return has_items(value) ? value->items.size() : 0; }

const char* kiln_item_name(const kiln_value* record, size_t position) {
    return has_items(record) && position < record->names.size() ? record->names[position].c_str() : nullptr;
}

kiln_error* kiln_item(kiln_value* value, size_t position, kiln_value** result) {
    return giving(result, [&] {
        if (position >= kiln_count(value)) fail(ErrorKind::Index, "{} has no item {}", describe(value), position);
        return value->items[position];
    });
}

kiln_error* kiln_field(kiln_value* record, const char* name, kiln_value** result) {
    return giving(result, [&] {
        if (!has_items(record) || std::ranges::count(record->names, name) == 0)
            fail(ErrorKind::Name, "{} has no field '{}'{}", describe(record), name,
                 has_items(record) ? expr::suggest_or_list(name, record->names) : "");
        return find_field(record, name);
    });
}

kiln_error* kiln_wrap(const kiln_tensor* tensor, void (*release)(void*), void* owner, kiln_value** result) {
    return giving(result, [&] {
        Value value = make_tensor(view_of(*tensor));
        value->tensor.is_wrapped = true;
        if (release) value->tensor.owner = std::shared_ptr<void>(owner, release);
        return value;
    });
}

kiln_error* kiln_slice(kiln_value* tensor, int64_t first, int64_t last, kiln_value** result) {
    return giving(result, [&] {
        const Tensor& whole = as_tensor(tensor);
        if (whole.shape().empty() || first < 0 || first > last || last > whole.shape()[0])
            fail(ErrorKind::Index, "{} has no rows from {} up to {}", describe(tensor), first, last);
        return make_tensor(whole.rows(first, last));
    });
}

kiln_error* kiln_read(kiln_value* tensor, kiln_dtype dtype, void* to, size_t bytes) {
    return guarded([&] {
        const Tensor& source = as_tensor(tensor);
        const DType wanted = from_c(dtype);
        if (bytes != size_t(source.size()) * size_of(wanted))
            fail(ErrorKind::Value, "{} bytes do not match {} as {}", bytes, describe(tensor), name_of(wanted));
        if (kind_of(source.dtype) == expr::Complex && kind_of(wanted) != expr::Complex)
            fail(ErrorKind::Type, "complex numbers cannot be read as {}", name_of(wanted));
        if (bytes == 0) return;
        if (wanted == source.dtype && source.is_dense()) {
            const Device::Visit visit(*source.device);
            return source.device->download(to, source.data, bytes);
        }
        const Tensor dense = source.dense_on_host();
        for (std::int64_t i = 0; i < dense.size(); ++i)
            expr::store(wanted, expr::convert(dense.element(i), dense.dtype, wanted),
                        static_cast<char*>(to) + i * size_of(wanted));
    });
}

kiln_error* kiln_order_before(kiln_value* tensor, void* stream) {
    return guarded([&] {
        Device& device = *as_tensor(tensor).device;
        const Device::Visit visit(device);
        device.order_before(stream);
    });
}

kiln_error* kiln_to_text(kiln_value* value, kiln_value** result) {
    return giving(result, [&] { return make_string(to_text(value)); });
}
kiln_error* kiln_to_json(kiln_value* value, kiln_value** result) {
    return giving(result, [&] { return make_string(to_json(value)); });
}

kiln_error* kiln_open_rows(const kiln_rows* rows, kiln_value** result) {
    return giving(result, [&] { return make_rows(sized(rows)); });
}

kiln_error* kiln_open_npy(const char* path, kiln_value** source) {
    return giving(source, [&] { return open_npy_rows(path); });
}

kiln_error* kiln_create_npy(const char* path, kiln_value** sink) {
    return giving(sink, [&] { return create_npy_rows(path); });
}

int64_t kiln_row_count(const kiln_value* source) {
    return source && source->rows && source->rows->count ? source->rows->count(source->rows->state) : -1;
}

kiln_error* kiln_finish_rows(kiln_value* rows) {
    return guarded([&] {
        const kiln_rows& own = rows_of(rows, kiln_kind_of(rows) == KILN_KIND_SINK ? KILN_KIND_SINK : KILN_KIND_SOURCE);
        if (!own.finish && own.read) fail(ErrorKind::Value, "these rows can be read only once");
        if (own.finish) rethrow(own.finish(own.state));
    });
}

kiln_error* kiln_read_rows(kiln_value* source, int64_t most_rows, kiln_value** rows) {
    return guarded([&] {
        const kiln_rows& from = rows_of(source, KILN_KIND_SOURCE);
        rethrow(from.read(from.state, most_rows, rows));
    });
}

kiln_error* kiln_write_rows(kiln_value* sink, kiln_value* rows) {
    return guarded([&] {
        const kiln_rows& to = rows_of(sink, KILN_KIND_SINK);
        rethrow(to.write(to.state, rows));
    });
}
