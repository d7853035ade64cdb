#pragma once

#include "common.hpp"

namespace montecarlo {

// One of cuRAND's generators, on the op's device. The library is loaded on first use.
class Curand {
public:
    Curand(const kiln::Context& run, const std::string& name, std::uint64_t seed, std::int64_t dimensions);

    // Fills `bits` with the points from `first` on: Sobol's by dimension and then point, the others the other way.
    void fill(const kiln::Tensor& bits, std::int64_t first);

private:
    std::shared_ptr<void> generator_;
    std::int64_t dimensions_, next_ = 0;
    bool is_sobol_;
};

}  // namespace montecarlo
