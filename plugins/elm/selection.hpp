#pragma once

#include "data.hpp"

namespace elm {

struct Ranking {
    std::vector<std::int64_t> order;
    // How far each lowers the squared error, after those before it.
    std::vector<double> gains;
};

// The best `count` neurons.
Ranking rank_neurons(const Job& job, const Value& model, std::int64_t count);
// The op select.
Value select(const Job& job, const Value& model, const Data& data);

}  // namespace elm
