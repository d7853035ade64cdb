#pragma once

// The parts of the .npy format that whole files and rows share.

#include "runtime/files/files.hpp"

namespace kiln::runtime {

struct NpyHeader {
    // Refuses text and objects, and a file that is too short for its shape.
    DType dtype() const;
    bool is_text() const { return type[1] == 'U' || type[1] == 'S'; }
    // Reads `bytes` of elements, in this machine's byte order. `word` is the size of one number.
    void read_elements(std::istream& in, void* to, std::size_t bytes, std::size_t word) const;

    std::string type;
    bool fortran_order = false;
    Shape shape;
    // After the header.
    std::uintmax_t bytes_left = 0;
};

NpyHeader read_npy_header(std::istream& in, std::uintmax_t bytes);
// Its length is a multiple of `block`.
void write_npy_header(std::ostream& out, DType dtype, const Shape& shape, int block = 64);
void write_npy_elements(std::ostream& out, const Tensor& tensor);

}  // namespace kiln::runtime
