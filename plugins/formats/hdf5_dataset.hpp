#pragma once

// Reading one HDF5 dataset, whole or in rows.

#include "hdf5_library.hpp"

namespace formats::hdf5 {

class Dataset {
public:
    // Refuses one that kiln cannot hold, or that the op's options do not allow it to read.
    Dataset(const Job& job, Handle handle, const std::string& name);

    // A source of rows if the op asks for them and this is numbers in rows; else an array, text or none.
    Value load() &&;

private:
    struct Source;

    void require_readable() const;
    void require_stored() const;
    Handle memory_type() const;
    void read(hid_t type, hid_t memory_space, hid_t file_space, void* to) const;
    Tensor read_array(const Shape& shape, hid_t memory_space, hid_t file_space) const;
    Tensor read_rows(std::int64_t first, std::int64_t count) const;
    Value read_text() const;

    Handle handle_, type_, space_;
    std::string path_, name_;
    DType dtype_;
    Shape shape_;
    bool wants_rows_;
};

}  // namespace formats::hdf5
