// Simulations. The maths is in the .kiln files; the C++ beside each checks its inputs and says what to record.

#include "job.hpp"

namespace simulate {
namespace {

struct Simulate : kiln::Plugin {
    using Plugin::Plugin;

    template <auto op>
    Value perform(kiln::Context& run, const Value& inputs) const {
        return op(Job{{*this, run, inputs}});
    }

    static constexpr kiln::Op<Simulate> ops[] = {{"nbody", &Simulate::perform<nbody>},
                                                 {"cascade", &Simulate::perform<cascade>},
                                                 {"acoustics", &Simulate::perform<acoustics>}};
};

}  // namespace
}  // namespace simulate

KILN_PLUGIN(simulate::Simulate)
