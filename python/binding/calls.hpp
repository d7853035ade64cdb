#pragma once

// Python's calls into the process's one runtime.

#include "gil.hpp"
#include "values.hpp"

namespace binding {

const kiln::Runtime& runtime();
void settle_before_exit();
void raise_in_python(const std::exception_ptr& thrown, void*);

// Runs `work` without the GIL.
template <class Work>
nb::object released(Work work) {
    kiln::Value result = [&] {
        const WithoutGil free;
        return kiln::Value(work());
    }();
    return to_python(std::move(result));
}

// Declared first in a call, so that it ends after the call's arguments.
struct Cleanup {
    Cleanup() = default;
    Cleanup(const Cleanup&) = delete;
    ~Cleanup() { release_finished_arrays(); }
};

// Python's arguments, with the options taken out of the named ones.
struct Call {
    // `named` may be null. A formula's run also takes `out`, and keeps none of its arguments, so it borrows them.
    Call(nb::handle positional, nb::handle named, bool runs_formula = false);

    Cleanup cleanup;
    kiln::Arguments arguments;
    kiln::Options options;
    nb::object out;
};

// A Formula's tp_call. Going through a method would take as long as the rest of a small call.
PyObject* call_formula(PyObject* self, PyObject* positional, PyObject* named);

}  // namespace binding
