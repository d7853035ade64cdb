#pragma once

#include <kiln/plugin.hpp>

namespace simulate {

using kiln::Shape;
using kiln::Tensor;
using kiln::Value;

template <class... Parts>
void require(bool holds, const Parts&... parts) {
    kiln::require(holds, "simulate: ", parts...);
}

// One call of an op, whose inputs are checked as they are read.
struct Job : kiln::Job {
    // Makes all the work float32 or float64, by the caller's option or else by the widest of these inputs.
    void choose_dtype(std::initializer_list<const char*> names) const;

    // An input that must be a dense array, as it was given.
    Tensor dense(const char* name) const;
    // Real and finite, on the device and in the working dtype.
    Tensor finite(const Tensor& given, const std::string& name) const;
    Tensor finite(const char* name) const { return finite(dense(name), name); }
    Tensor positive(const char* name) const;
    double positive_number(const char* name) const;

    // Refuses `values` unless all pass `test`, a def of job.kiln, and names the first that does not.
    void require_all(const Tensor& values, const char* test, const std::string& name, const char* wanted) const;
};

Value nbody(const Job& job);
Value cascade(const Job& job);
Value acoustics(const Job& job);

}  // namespace simulate
