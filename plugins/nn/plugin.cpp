// Neural networks. The layers and the optimizers are in the .kiln files; the C++ checks and batches.

#include "ops.hpp"

namespace {

using kiln::Context;
using kiln::Value;

class Networks : public kiln::Plugin {
    Value build(Context& run, const Value& inputs) const {
        return nn::read_model({*this, run, inputs}, nn::Weights::MayBeDrawn).to_record();
    }
    Value fit(Context& run, const Value& inputs) const { return nn::fit({*this, run, inputs}); }
    Value predict(Context& run, const Value& inputs) const { return nn::predict({*this, run, inputs}); }

public:
    using Plugin::Plugin;
    static constexpr kiln::Op<Networks> ops[] = {
        {"build", &Networks::build}, {"fit", &Networks::fit}, {"predict", &Networks::predict}};
};

}  // namespace

KILN_PLUGIN(Networks)
