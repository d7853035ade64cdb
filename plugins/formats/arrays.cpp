#include "arrays.hpp"

#include <cstdlib>
#include <span>

#include "files.hpp"

namespace formats {
namespace {

bool is_row_major(const Tensor& array) {
    const kiln_tensor& view = array.descriptor();
    std::int64_t stride = 1;
    for (int axis = view.ndim; axis-- > 0; stride *= view.shape[axis])
        if (view.shape[axis] > 1 && view.strides[axis] != stride) return false;
    return true;
}

bool is_numbers(const Value& value) {
    if (value.kind() == KILN_KIND_LIST) return std::ranges::all_of(value.items(), is_numbers);
    return value.kind() == KILN_KIND_TENSOR || (value.kind() >= KILN_KIND_BOOL && value.kind() <= KILN_KIND_FLOAT);
}

}  // namespace

std::size_t element_bytes(DType dtype) {
    kiln_tensor view{};
    kiln_tensor_set_dtype(&view, dtype);
    return view.dtype_bits / 8;
}

std::uint64_t bytes_of(const Shape& shape, std::uint64_t element_bytes) {
    auto bytes = std::int64_t(element_bytes);
    for (const std::int64_t length : shape)
        if (length < 0 || __builtin_mul_overflow(bytes, length, &bytes))
            refuse_file("claims an array of shape ", shape, ", which no file can hold");
    return bytes;
}

Tensor new_array(DType dtype, const Shape& shape) {
    constexpr std::size_t alignment = 64;
    const std::size_t bytes = (bytes_of(shape, element_bytes(dtype)) / alignment + 1) * alignment;
    std::unique_ptr<void, void (*)(void*)> memory(std::aligned_alloc(alignment, bytes), std::free);
    if (!memory) throw std::bad_alloc();
    kiln_tensor view{.data = memory.get(), .device_type = KILN_HOST, .ndim = int(shape.size()), .shape = shape.data()};
    kiln_tensor_set_dtype(&view, dtype);
    Value array = Value::from(kiln_wrap, &view, memory.get_deleter(), memory.get());
    memory.release();
    return Tensor(std::move(array));
}

void normalize_bools(const Tensor& array) {
    if (array.dtype() != kiln::boolean) return;
    for (std::uint8_t& flag : std::span(static_cast<std::uint8_t*>(array.data()), array.size())) flag = flag != 0;
}

Tensor as_array(const Job& job, const Value& value, const std::string& name) {
    if (value.kind() == KILN_KIND_TENSOR) return value.tensor();
    if (!is_numbers(value))
        throw kiln::Error(KILN_ERROR_TYPE, name + " must be a dense array for this format; a .npz holds any value");
    return job.plugin.runtime.eval("array(x)", {{"x", value}}, {.device = "cpu"}).tensor();
}

Tensor on_host(const Tensor& array, DType dtype) {
    if (array.dtype() == dtype && array.device() == "cpu" && is_row_major(array)) return array;
    Tensor copy = new_array(dtype, array.shape());
    kiln::check(kiln_read(array.handle(), dtype, copy.data(), bytes_of(copy)));
    return copy;
}

}  // namespace formats
