#pragma once

#include "runtime/device.hpp"

namespace kiln::runtime {

// Shared between the tensors that one plan makes, so that a call copies no shape.
struct Geometry {
    Shape shape;
    Shape strides;
};

struct Tensor {
    static Tensor empty(Device& device, DType dtype, Shape shape);

    const Shape& shape() const { return geometry->shape; }
    const Shape& strides() const { return geometry->strides; }
    std::int64_t size() const { return expr::element_count(shape()); }
    std::size_t bytes() const { return std::size_t(size()) * size_of(dtype); }
    bool is_dense() const;
    // The addresses of the lowest byte, and of the one after the highest.
    std::pair<char*, char*> extent() const;

    // The same memory, read as if its first axis were the one that runs fastest.
    Tensor in_fortran_order() const;
    // Whether `reader` is another stream than the one on which kiln wrote it.
    bool is_unordered_for(const Device& reader) const { return device != &reader && !is_wrapped && reader.target.gpu; }
    // Itself if it is there already.
    Tensor on(Device& other) const;
    // On the host and row-major; itself if it is that already.
    Tensor dense_on_host() const;
    // The same, in memory of its own.
    Tensor copied_on_host() const;
    // The rows from `first` up to `last`, without a copy.
    Tensor rows(std::int64_t first, std::int64_t last) const;
    // Of a dense tensor on the host.
    expr::Scalar element(std::int64_t position) const {
        return expr::load(dtype, static_cast<const char*>(data) + position * size_of(dtype));
    }

    Device* device = nullptr;
    DType dtype = DType::Bool;
    void* data = nullptr;
    std::shared_ptr<const Geometry> geometry;
    std::shared_ptr<void> owner;
    // A host's memory, whose readiness is the host's affair.
    bool is_wrapped = false;
};

// Makes what `later` does next wait for what `earlier` has been given.
void order(Device& earlier, const Device& later);
bool share_memory(const Device& a, const Device& b);

}  // namespace kiln::runtime
