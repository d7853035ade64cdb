#include "runtime/calls/duration.hpp"

#include <numeric>

namespace kiln::runtime {

Duration::Duration(const expr::Nodes& outputs, const jit::Target& target) {
    double elements = 1;
    for (const expr::NodeRef node : expr::needed_by(outputs)) {
        elements = std::max(elements, double(node->size()));
        if (node->op != expr::Op::Loop) continue;
        const expr::LoopParts loop(node);
        if (loop.count->on_host())
            loops_.emplace_back(loop.depth, loop.count);
        else
            is_unbounded_ = true;
    }
    // About a second of simple work, for the whole device or for one of its threads.
    most_steps_ = std::min((target.gpu ? 0x1p38 : 0x1p31) / elements, 0x1p22);
}

bool Duration::may_be_long(const std::function<std::int64_t(expr::NodeRef)>& count_of) const {
    std::array<double, 32> longest;
    longest.fill(1);
    for (const auto& [depth, count] : loops_) longest.at(depth) = std::max(longest.at(depth), double(count_of(count)));
    return is_unbounded_ || std::reduce(longest.begin(), longest.end(), 1.0, std::multiplies()) > most_steps_;
}

}  // namespace kiln::runtime
