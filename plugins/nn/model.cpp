// The model that an op is given, and the record that users save.

#include "ops.hpp"

namespace nn {
namespace {

constexpr std::int64_t model_version = 1;

void check_model(const Value& given) {
    require(kiln::kind_of(given) == "nn",
            "nn: model is not one that nn.fit or nn.build made; give bare weights as `weights`, with their `network`");
    kiln::require_version(given, model_version, "nn: the model");
    for (const char* field : {"network", "arguments", "weights"})
        require(!given.get(field).is_none(), "nn: the model has lost its field '", field, "'");
}

Value read_weights(const Job& job, const Value& given) {
    kiln::Fields weights = given.fields();
    std::erase_if(weights, [](const auto& field) { return field.first == "__metadata__"; });
    for (const auto& [name, value] : weights) {
        const kiln::DType dtype = value.kind() == KILN_KIND_TENSOR ? value.tensor().dtype() : KILN_NO_DTYPE;
        require(kiln::is_floating(dtype), "nn: the weight '", name, "' must be an array of floats");
    }
    const auto is_wide = [](const auto& field) { return field.second.tensor().dtype() == kiln::float64; };
    if (job.run.options.dtype == KILN_NO_DTYPE && std::ranges::any_of(weights, is_wide))
        job.run.options.dtype = kiln::float64;
    if (job.run.options.dtype != kiln::float64) job.run.options.dtype = kiln::float32;
    for (auto& [name, value] : weights) value = as_working(job, value.tensor());
    return kiln::record(weights);
}

}  // namespace

Value Model::to_record(const kiln::Fields& more) const {
    return kiln::record({{"kind", "nn"}, {"version", model_version}})
        .with_fields(design.fields())
        .with_fields({{"weights", weights}})
        .with_fields(more);
}

Model read_model(const Job& job, Weights need) {
    require(job.has("model") != job.has("network"), "nn: give either a network or a model");
    require(job.has("network") || !job.has("arguments"), "nn: a model has its own arguments");
    if (job.has("model")) check_model(job.input("model"));
    const Value source = job.has("model") ? job.input("model") : job.inputs;
    const Value arguments = source["arguments"].is_none() ? kiln::list({}) : source["arguments"];
    const Value given = job.has("weights") ? job.input("weights") : source["weights"];
    require(need == Weights::MayBeDrawn || !given.is_none(), "nn: give the network's weights, or a model");

    Model model{kiln::record({{"network", source["network"]}, {"arguments", arguments}}), read_weights(job, given)};
    if (given.is_none()) model.weights = job("model.kiln", "first_weights", model.design);
    job("model.kiln", "check_weights", model.design, model.weights);
    return model;
}

}  // namespace nn
