#pragma once

// What is to be simulated, checked.

#include "common.hpp"

namespace montecarlo {

struct Job {
    Job(kiln::Context& run, const Formulas& formulas, const Value& inputs);

    // As paths.kiln reads it.
    Value record;
    // With rate and maturity.
    std::map<std::string, Array> params;
    // Each step's length.
    Numbers lengths;
    std::int64_t steps = 1, factors = 1, assets = 1;
    bool has_dates = false;
};

}  // namespace montecarlo
