#pragma once

#include <functional>

#include "jit/plan.hpp"

namespace kiln::runtime {

// Tells whether a graph's kernels might run for long. Only those are made stoppable, since a GPU's host must then wait
// for them.
class Duration {
public:
    Duration() = default;
    Duration(const expr::Nodes& outputs, const jit::Target& target);

    // `count_of` gives the value of a scalar that the host computes.
    bool may_be_long(const std::function<std::int64_t(expr::NodeRef)>& count_of) const;
    // Whether that depends on the call's scalars.
    bool varies() const { return !loops_.empty(); }

private:
    // Each counted loop's depth and count.
    std::vector<std::pair<std::int64_t, expr::NodeRef>> loops_;
    double most_steps_ = 1;
    bool is_unbounded_ = false;
};

}  // namespace kiln::runtime
