#include "runtime/tensor.hpp"

#include <cstring>

#include "runtime/devices.hpp"
#include "runtime/files/mapping.hpp"

namespace kiln::runtime {

bool share_memory(const Device& a, const Device& b) { return a.target.gpu == b.target.gpu && a.ordinal == b.ordinal; }

Tensor Tensor::copied_on_host() const {
    Tensor dense = dense_on_host();
    if (dense.data != data) return dense;
    Tensor copy = empty(host_device(), dtype, shape());
    if (size() > 0) host_device().copy(copy.data, data, bytes());
    return copy;
}

Tensor Tensor::rows(std::int64_t first, std::int64_t last) const {
    Tensor part = *this;
    Geometry shorter = *geometry;
    shorter.shape[0] = last - first;
    part.data = static_cast<char*>(data) + first * shorter.strides[0] * size_of(dtype);
    part.geometry = std::make_shared<const Geometry>(std::move(shorter));
    release_pages_after(part);
    return part;
}

void order(Device& earlier, const Device& later) {
    // The null stream is that of the context in use.
    const Device::Visit visit(earlier);
    later.stream ? earlier.order_before(later.stream) : earlier.synchronize();
}

Tensor Tensor::empty(Device& device, DType dtype, Shape shape) {
    expr::check_shape(shape);
    std::shared_ptr<void> memory = device.allocate(std::size_t(expr::element_count(shape)) * size_of(dtype));
    Shape strides = expr::dense_strides(shape);
    return {&device, dtype, memory.get(),
            std::make_shared<const Geometry>(Geometry{std::move(shape), std::move(strides)}), std::move(memory)};
}

Tensor Tensor::in_fortran_order() const {
    const Shape reversed = expr::dense_strides({shape().rbegin(), shape().rend()});
    Tensor turned = *this;
    turned.geometry = std::make_shared<const Geometry>(Geometry{shape(), {reversed.rbegin(), reversed.rend()}});
    return turned;
}

bool Tensor::is_dense() const {
    std::int64_t expected = 1;
    for (std::size_t axis = shape().size(); axis-- > 0; expected *= shape()[axis])
        if (shape()[axis] > 1 && strides()[axis] != expected) return size() == 0;
    return true;
}

std::pair<char*, char*> Tensor::extent() const {
    char *lowest = static_cast<char*>(data), *highest = lowest;
    if (size() == 0) return {lowest, highest};
    for (std::size_t axis = 0; axis < shape().size(); ++axis)
        (strides()[axis] < 0 ? lowest : highest) += strides()[axis] * (shape()[axis] - 1) * size_of(dtype);
    return {lowest, highest + size_of(dtype)};
}

Tensor Tensor::on(Device& other) const {
    if (share_memory(*device, other)) return *this;
    if (device->target.gpu && other.target.gpu) return on(host_device()).on(other);
    const auto [lowest, end] = extent();
    const auto span = std::size_t(end - lowest);
    if (other.target.gpu && span > 2 * bytes()) return dense_on_host().on(other);

    Tensor moved{&other, dtype, nullptr, geometry, other.allocate(span)};
    moved.data = static_cast<char*>(moved.owner.get()) + (static_cast<char*>(data) - lowest);
    Device& gpu = other.target.gpu ? other : *device;
    const Device::Visit visit(gpu);
    other.target.gpu ? gpu.upload(moved.owner.get(), lowest, span) : gpu.download(moved.owner.get(), lowest, span);
    return moved;
}

Tensor Tensor::dense_on_host() const {
    Tensor source = on(host_device());
    if (source.is_dense()) return source;
    Tensor dense = empty(host_device(), dtype, shape());
    const int width = size_of(dtype);
    Shape index(shape().size());
    char* to = static_cast<char*>(dense.data);
    do {
        std::memcpy(to, static_cast<const char*>(source.data) + expr::offset_of(index, strides()) * width, width);
        to += width;
    } while (expr::advance(index, shape()));
    return dense;
}

}  // namespace kiln::runtime
