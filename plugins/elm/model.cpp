#include "model.hpp"

#include "layer.hpp"
#include "targets.hpp"

namespace elm {
namespace {

constexpr std::int64_t model_version = 1;
constexpr std::array required_fields{"task", "groups", "center", "scale", "offset",         "weights", "bias",
                                     "hh",   "ht",     "rows",   "ridge", "relative_ridge", "beta"};

// Null if the matrix is singular, as far as its sums can tell.
Value by_cholesky(const Job& job, const Value& model, const Value& ridge) {
    try {
        const auto [beta, is_sound] =
            job("solving.kiln", "by_cholesky", model["hh"], model["ht"], ridge, model["bias"]).unpack<2>();
        return is_sound.as_bool() ? beta : Value();
    } catch (const kiln::Error& error) {
        if (error.kind != KILN_ERROR_VALUE) throw;
        return {};
    }
}

// An activation that works on whole rows may refuse a single number.
bool suits_tiles(const Job& job, const Value& model, const Value& network, const Data& data) {
    const std::int64_t outputs = classifies(model) ? length_of(model["classes"]) : data.y->columns();
    const std::int64_t rows = job.has("batch") ? std::min(job.input("batch").as_int(), data.x.rows()) : data.x.rows();
    try {
        return job("training.kiln", "suits_tiles", network, data.extents, rows, outputs).as_bool();
    } catch (const kiln::Error& error) {
        if (!error.is_users_fault()) throw;
        return false;
    }
}

}  // namespace

Value accept_model(const Job& job, const Value& given, const std::string& name) {
    require(kiln::kind_of(given) == "elm", "elm: ", name, " is not a model that elm.fit made");
    kiln::require_version(given, model_version, "elm: " + name);
    for (const char* field : required_fields)
        require(!given.get(field).is_none(), "elm: ", name, " has lost its field '", field, "'");
    Fields fields = given.fields();
    for (auto& [field, value] : fields) {
        // Most ops never read hh, which is by far the largest.
        if (value.kind() == KILN_KIND_TENSOR && field != "hh") value = job.run.resident(value.tensor());
        if (value.kind() == KILN_KIND_LIST && field == "classes") value = kiln::list(value.items(), KILN_KIND_TEXTS);
    }
    return kiln::record(fields);
}

Value finish_model(const Value& model) {
    Fields fields{{"kind", "elm"}, {"version", model_version}, {"neurons", neurons_of(model)}};
    for (const char* name : required_fields) fields.emplace_back(name, model[name]);
    for (const char* name : {"classes", "class_weight"})
        if (model.contains(name)) fields.emplace_back(name, model[name]);
    return kiln::record(fields);
}

Value network_of(const Job& job, const Value& model) {
    Fields more{{"hidden", job.plugin.formula("layer.kiln", "hidden")},
                {"scaled", job.plugin.formula("layer.kiln", "scaled")},
                {"targets", job.plugin.formula("targets.kiln", "targets")}};
    for (const char* name : {"task", "classes", "class_weight", "offset", "beta"})
        more.emplace_back(name, model.get(name));
    return layer_of(model).with_fields(more);
}

std::int64_t width_of(const Value& model) {
    const std::int64_t words = model["bias"].tensor().dtype() == kiln::float64 ? 2 : 1;
    return words * std::max(neurons_of(model), classifies(model) ? length_of(model["classes"]) : 1);
}

Value with_data(const Job& job, const Value& model, const Data& data, std::int64_t fold, std::int64_t folds) {
    const Value network = network_of(job, model);
    Value sums = model.get("hh").is_none() ? Value() : kiln::record({{"hh", model["hh"]}, {"ht", model["ht"]}});
    // The model's own sums count once.
    if (!sums.is_none() && data.x.share.first > 0) sums = job("training.kiln", "combine", sums, sums, -1);
    // Before resuming, since each formula that runs moves the random stream on.
    const bool in_tiles = suits_tiles(job, model, network, data);
    const Value kept = job.run.resume();
    if (!kept.is_none()) sums = job.run.resident(kept["sums"]);
    const auto add = [&](const Batch& batch) {
        if (const Value rows = batch.fold(job, fold, folds); !rows.is_none())
            sums = job("training.kiln", "accumulate", sums, network, rows, in_tiles);
    };
    // The tiles need less room, so a batch can have more rows. Ranks must agree on them, whatever their GPUs.
    const std::int64_t width = width_of(model) / (in_tiles && data.x.ranks == 1 ? 2 : 1);
    data.each_batch(width, add, kept.is_none() ? 0 : kept["done"].as_int(), [&](std::int64_t done) {
        job.run.checkpoint([&] { return kiln::record({{"sums", sums}, {"done", done}}); });
    });
    sums = data.x.total(sums);
    require(job("training.kiln", "are_finite", sums).as_bool(),
            "elm: the neurons or y gave NaN, or values too large to square");
    const std::int64_t before = model.get("rows").is_none() ? 0 : model["rows"].as_int();
    return model.with_fields(sums.fields()).with_fields({{"rows", before + (data.x.rows() - fold - 1) / folds + 1}});
}

Value without_data(const Value& model) {
    return model.with_fields({{"hh", {}}, {"ht", {}}, {"rows", {}}, {"beta", {}}});
}

Value with_ridge(const Job& job, const Value& model) {
    require(!job.has("ridge") || !job.has("relative_ridge"), "elm: give ridge or relative_ridge, not both");
    if (job.has("ridge")) return model.with_fields({{"ridge", job.input("ridge")}, {"relative_ridge", 0.0}});
    if (job.has("relative_ridge"))
        return model.with_fields({{"ridge", 0.0}, {"relative_ridge", job.input("relative_ridge")}});
    return model;
}

Value solved(const Job& job, const Value& model) {
    const double share = model["relative_ridge"].as_float();
    const Value ridge =
        share > 0 ? share * job("solving.kiln", "mean_diagonal", model["hh"]).as_float() : model["ridge"];
    require(ridge.as_float() > 0 || share == 0,
            "elm: H'H is zero, since every row has weight 0 or every neuron gives 0");
    Value beta = by_cholesky(job, model, ridge);
    if (beta.is_none()) {
        job.run.warn("H'H + ridge I is singular, so beta is the solution of least norm; a larger ridge is quicker");
        const Value basis = job("solving.kiln", "decompose", model["hh"], model["ht"], Value(), model["bias"]);
        beta = job("solving.kiln", "by_basis", basis, ridge, model["ht"], model["bias"]);
    }
    return finish_model(model.with_fields({{"ridge", ridge}, {"beta", beta}}));
}

}  // namespace elm
