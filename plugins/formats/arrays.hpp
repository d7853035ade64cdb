#pragma once

// Row-major arrays on the host, to read into and to write from.

#include "formats.hpp"

namespace formats {

using kiln::is_complex;
using kiln::is_floating;

std::size_t element_bytes(DType dtype);
// Refuses a shape whose size cannot be counted.
std::uint64_t bytes_of(const Shape& shape, std::uint64_t element_bytes);
inline std::uint64_t bytes_of(const Tensor& array) { return bytes_of(array.shape(), element_bytes(array.dtype())); }

// Its elements are for the caller to set.
Tensor new_array(DType dtype, const Shape& shape);
// Kernels take a bool to be 0 or 1, and a file may hold any byte.
void normalize_bools(const Tensor& array);

// An array, a number or lists of numbers, on any device. An error calls it `name`.
Tensor as_array(const Job& job, const Value& value, const std::string& name);
// A copy only if it must be.
Tensor on_host(const Tensor& array, DType dtype);

}  // namespace formats
