#pragma once

// Each Greek by a method that is right for it: in the price's own kernel where the path is continuous in the parameter,
// and otherwise by differences.

#include <span>

#include "job.hpp"
#include "simulation.hpp"

namespace montecarlo {

class Greeks {
public:
    Greeks(kiln::Context& run, const Formulas& formulas, const Job& job, const Value& wanted);

    // The names to differentiate by, for the price's kernel.
    Value pathwise() const;
    // `slopes` are what that kernel found. The rest are found here, on the same draws.
    kiln::Fields finish(std::span<const Estimate> slopes, Simulation& simulation) const;

private:
    bool is_smooth(const std::string& name) const;
    Estimate by_differences(const std::string& name, int order, bool of_slopes, Simulation& simulation) const;

    kiln::Context& run_;
    const Formulas& formulas_;
    const Job& job_;
    // Each with whether it is pathwise; gamma's says that of delta.
    std::vector<std::pair<std::string, bool>> wanted_;
};

}  // namespace montecarlo
