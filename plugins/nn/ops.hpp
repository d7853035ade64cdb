#pragma once

#include <kiln/plugin.hpp>

namespace nn {

using kiln::Job;
using kiln::require;
using kiln::Tensor;
using kiln::Value;

struct Model {
    // With the fields of `more` after those that every model has.
    Value to_record(const kiln::Fields& more = {}) const;

    // The network and its arguments, as the formulas take them.
    Value design;
    Value weights;
};

enum class Weights : std::uint8_t { MayBeDrawn, Required };

// From the inputs `model`, `network`, `arguments` and `weights`. It sets the dtype of the job's calls.
Model read_model(const Job& job, Weights need);

// Arrays with a row for each sample.
struct Samples {
    std::int64_t count() const { return arrays[0].shape()[0]; }
    // A tuple of those rows of each.
    Value rows(std::int64_t first, std::int64_t last) const;

    std::vector<Tensor> arrays;
};

Samples read_samples(const Job& job, const std::string& name);

// On the job's device and, if it is of floats, in the job's dtype.
Tensor as_working(const Job& job, const Tensor& given);

Value fit(const Job& job);
Value predict(const Job& job);

}  // namespace nn
