// Estimation from a model's formula and its Jacobian. The maths is in the .kiln files; the C++ checks, batches and
// stops.

#include "problems.hpp"

namespace {

using kiln::Context;
using kiln::Value;

class Estimate : public kiln::Plugin {
    Value optimal(Context& run, const Value& inputs) const {
        estimate::Problems problems(*this, run, inputs, "optimal", "forward");
        return estimate::optimal(problems);
    }
    Value least_squares(Context& run, const Value& inputs) const {
        estimate::Problems problems(*this, run, inputs, "least_squares", "residual");
        return estimate::least_squares(problems);
    }

public:
    using Plugin::Plugin;
    static constexpr kiln::Op<Estimate> ops[] = {{"optimal", &Estimate::optimal},
                                                 {"least_squares", &Estimate::least_squares}};
};

}  // namespace

KILN_PLUGIN(Estimate)
