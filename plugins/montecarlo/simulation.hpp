#pragma once

// Draws in chunks, and the means of what is made of them.

#include "curand.hpp"

namespace montecarlo {

// Of one part of a sample.
struct Estimate {
    Array mean;
    // Of the mean.
    Numbers variance;

    Array error() const;
};
using Estimates = std::vector<Estimate>;

double largest_error(const Estimate& estimate);
// The op's input `name`, whose default is far higher if a tolerance will stop the run.
std::int64_t paths_asked(const Value& inputs, const std::string& name);

// Gives what `_moments` of paths.kiln does, for a chunk of draws.
using Sampler = std::function<Value(const Value& draws)>;

class Simulation {
public:
    struct Needs {
        // Each step's length.
        Numbers lengths;
        std::int64_t factors;
        // Uniforms round zero, in the place of normals.
        bool is_uniform = false;
    };

    // Reads the op's generator, antithetic, scramblings and batch. Simulations with another `purpose` are independent.
    Simulation(kiln::Context& run, const Formulas& formulas, const Value& inputs, Needs needs,
               std::uint64_t purpose = 0);

    // For the samples from `first`, a multiple of 4, on.
    Value draws(std::int64_t first, std::int64_t count);
    // The most samples at a time, if each holds `elements` in memory.
    std::int64_t chunk(std::int64_t elements = 0) const;

    // Runs `paths` paths, or fewer once `worst_error` is within the tolerance, which may be none. Errors name `what`.
    Estimates estimate(const Sampler& sampler, std::int64_t paths, const std::string& what, const Value& tolerance = {},
                       const std::function<double(const Estimates&)>& worst_error = {});
    // Of the latest estimate.
    std::int64_t paths_used() const { return samples_ * paths_per_sample(); }

private:
    class Tally;

    std::int64_t paths_per_sample() const { return scramblings_ * (is_antithetic_ ? 2 : 1); }
    Value bits(std::int64_t first, std::int64_t count);
    Value draws_from(const Value& bits, std::int64_t first, std::int64_t count, std::int64_t scrambling);

    kiln::Context& run_;
    const Formulas& formulas_;
    Needs needs_;
    std::int64_t steps_, key_, chunk_, scramblings_ = 1, samples_ = 0;
    bool is_antithetic_, is_sobol_;
    std::optional<Curand> curand_;
    Value bridge_;
};

}  // namespace montecarlo
