// The plugin's ops, and the kinds of model that pass between them.

#include "ops.hpp"

namespace nmf {
namespace {

Value model_of(const char* kind, const Fields& fields) {
    return kiln::record(Fields{{"kind", kind}, {"version", model_version}} + fields);
}

std::string checked_kind(const Value& model) {
    const std::string kind = kiln::kind_of(model);
    require(kind == "nmf" || kind == "nmf.convolutive" || kind == "nmf.semi" || kind == "nmf.kernel",
            "the model is not one that this plugin made");
    kiln::require_version(model, model_version, "nmf: the model");
    return kind;
}

class Nmf : public kiln::Plugin {
    Value fit(kiln::Context& run, const Value& inputs) const {
        Job job(*this, run, inputs);
        return model_of("nmf", nmf::fit(job, false));
    }

    Value convolutive(kiln::Context& run, const Value& inputs) const {
        Job job(*this, run, inputs);
        return model_of("nmf.convolutive", nmf::fit(job, true));
    }

    Value semi(kiln::Context& run, const Value& inputs) const {
        Job job(*this, run, inputs);
        return model_of("nmf.semi", fit_semi(job));
    }

    Value kernel(kiln::Context& run, const Value& inputs) const {
        Job job(*this, run, inputs);
        return model_of("nmf.kernel", fit_kernel(job));
    }

    Value transform(kiln::Context& run, const Value& inputs) const {
        Job job(*this, run, inputs);
        const Value model = inputs["model"];
        const std::string kind = checked_kind(model);
        if (kind == "nmf") return kiln::record(nmf::transform(job, model));
        require(kind != "nmf.convolutive", "for a convolutive model, give its w to nmf.convolutive with fixed=w");
        require(!job.has("mask") && !job.has("file") && !job.has("batch"),
                "a model of " + kind + " takes no mask, file or batch");
        return kiln::record(kind == "nmf.semi" ? transform_semi(job, model) : transform_kernel(job, model));
    }

    Value reconstruct(kiln::Context& run, const Value& inputs) const {
        Job job(*this, run, inputs);
        const std::string kind = checked_kind(inputs["model"]);
        require(kind == "nmf" || kind == "nmf.convolutive", "the model must be from nmf.fit or nmf.convolutive");
        return kiln::record(nmf::reconstruct(job, inputs["model"]));
    }

public:
    using Plugin::Plugin;
    static constexpr kiln::Op<Nmf> ops[] = {
        {"fit", &Nmf::fit},       {"convolutive", &Nmf::convolutive}, {"semi", &Nmf::semi},
        {"kernel", &Nmf::kernel}, {"transform", &Nmf::transform},     {"reconstruct", &Nmf::reconstruct}};
};

}  // namespace
}  // namespace nmf

KILN_PLUGIN(nmf::Nmf)
