#pragma once

// Python objects as kiln's values, and back.

#include <nanobind/nanobind.h>

#include <kiln/kiln.hpp>

namespace binding {

namespace nb = nanobind;

// Values with no Python counterpart cross as these.
struct Array {
    kiln::Tensor tensor;
};
struct Formula {
    kiln::Value function;
};

// Where the arrays of a call are.
struct Placement {
    // An array library and a GPU.
    using Owner = std::pair<const void*, int>;

    int gpu = -1;
    bool on_host = false;
    // The latest that was asked, so that its other arrays need not ask again.
    Owner on_default_stream = {};

    void note(const kiln_tensor& array);
    // Empty if the call has no arrays.
    std::string device() const;
};

kiln::Value from_python(nb::handle object, Placement& placement, bool to_write = false, int depth = 0);
nb::object to_python(kiln::Value value);

// dlpack.cpp. The first gives none for an object that is no array.
kiln::Value import_array(nb::handle object, bool to_write);
// Without owning it, so the object must outlive the value. None unless its library has a quick way to do that.
kiln::Value borrow_array(nb::handle object, Placement& placement);
nb::object export_array(const kiln::Tensor& tensor, bool versioned);
// Gives back arrays that kiln finished with while it did not hold the GIL.
void release_finished_arrays();

}  // namespace binding
