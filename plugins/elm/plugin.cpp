// Extreme learning machines: each op, as a few steps on a model.

#include <set>

#include "layer.hpp"
#include "model.hpp"
#include "selection.hpp"
#include "targets.hpp"
#include "visualize.hpp"

namespace elm {
namespace {

constexpr double default_relative_ridge = 1e-3;

const char* working_dtype(kiln::DType asked, const Table& x) {
    return kiln_dtype_name(kiln::working_dtype(asked == KILN_NO_DTYPE ? x.dtype : asked));
}

Value model_of(const Job& job) { return accept_model(job, job.input("model"), "the model"); }

// A model that can take these rows into its sums.
Value suited(const Job& job, const Value& model, const Data& data) {
    require_columns(model, data.x);
    check_targets(model, *data.y);
    return classifies(model) ? with_classes(job, model, labels_in(job, *data.y)) : model;
}

Value fit(const Job& job, kiln::DType asked) {
    const Data data(job, Split::AmongRanks);
    Value model;
    if (job.has("like")) {
        for (const char* name :
             {"neurons", "activation", "weights", "bias", "scale", "task", "classes", "class_weight"})
            require(!job.has(name), "elm: `like` gives the layer, the scaling and the classes, so leave out ", name);
        model = suited(job, without_data(accept_model(job, job.input("like"), "like")), data);
    } else {
        model = empty_layer(job, data, working_dtype(asked, data.x))
                    .with_fields(choose_targets(job, *data.y))
                    .with_fields({{"ridge", 0.0}, {"relative_ridge", default_relative_ridge}});
        check_targets(model, *data.y);
        model = with_new_neurons(job, model, data);
    }
    return solved(job, with_data(job, with_ridge(job, model), data));
}

Value update(const Job& job) {
    const Data data(job, Split::AmongRanks);
    return solved(job, with_data(job, suited(job, model_of(job), data), data));
}

Value merge(const Job& job) {
    const Value models = job.input("models");
    require(models.kind() == KILN_KIND_LIST && models.count() > 0, "elm: models must be a list of models");
    Value merged = accept_model(job, models[0], "model 0");
    for (std::size_t i = 1; i < models.count(); ++i) {
        Value other = accept_model(job, models[i], kiln::text("model ", i));
        require_same_layer(job, merged, other, i);
        require_same_targets(job, merged, other, i);
        if (classifies(merged)) {
            merged = with_classes(job, merged, other["classes"]);
            other = with_classes(job, other, merged["classes"]);
        }
        merged = merged.with_fields(job("training.kiln", "combine", merged, other, 1).fields())
                     .with_fields({{"rows", merged["rows"].as_int() + other["rows"].as_int()}});
    }
    return solved(job, merged);
}

Value set(const Job& job) {
    Value model = with_ridge(job, model_of(job));
    for (const char* name : {"hh", "ht", "beta"}) {
        if (!job.has(name)) continue;
        const Table given(job, name);
        const Tensor own = model[name].tensor();
        require(given.rows() == own.shape()[0] && given.rows() * given.columns() == own.size(), "elm: ", name,
                " must have shape ", own.shape(), ", not ", given.shape);
        given.refuse_any("is_not_finite", "finite");
        model = model.with_fields({{name, job("training.kiln", "as_given", given.batch(0, given.rows()), own)}});
    }
    require(!job.has("hh") || job("training.kiln", "is_symmetric", model["hh"]).as_bool(), "elm: hh must be symmetric");
    return job.has("beta") ? finish_model(model) : solved(job, model);
}

Value add_neurons(const Job& job) {
    const Data data(job, Split::AmongRanks);
    const Value model = without_data(suited(job, model_of(job), data));
    return solved(job, with_data(job, with_new_neurons(job, model, data), data));
}

Value prune(const Job& job) {
    const Value model = model_of(job);
    const std::int64_t neurons = neurons_of(model);
    require(job.has("keep") != job.has("neurons"), "elm: give either keep or neurons");
    std::set<std::int64_t> kept;
    if (job.has("neurons")) {
        require(job.input("neurons").as_int() <= neurons, "elm: the model has only ", neurons, " neurons");
        for (const std::int64_t neuron : rank_neurons(job, model, job.input("neurons").as_int()).order)
            kept.insert(neuron);
    } else {
        const Tensor keep = job.input("keep").tensor();
        const bool is_mask = keep.dtype() == kiln::boolean;
        require(!is_mask || keep.size() == neurons, "elm: keep needs a flag for each of the ", neurons, " neurons");
        const std::vector<double> entries = keep.to_vector<double>();
        for (std::size_t i = 0; i < entries.size(); ++i) {
            const double neuron = is_mask ? double(i) : entries[i];
            require(neuron >= 0 && neuron < double(neurons) && neuron == double(std::int64_t(neuron)), "elm: keep has ",
                    neuron, ", but the neurons are 0 to ", neurons - 1);
            if (!is_mask || entries[i] != 0) kept.insert(std::int64_t(neuron));
        }
        require(!kept.empty(), "elm: keep leaves no neuron");
    }
    return solved(job, with_only_neurons(job, model, {kept.begin(), kept.end()}));
}

Value rank(const Job& job) {
    const Value model = model_of(job);
    const Ranking ranking = rank_neurons(job, model, neurons_of(model));
    return kiln::record({{"order", job.array(ranking.order)}, {"gains", job.array(ranking.gains)}});
}

Value choose(const Job& job) {
    const Data data(job);
    return select(job, suited(job, model_of(job), data), data);
}

// The def `name` of predicting.kiln, for all of x.
Value for_all_rows(const Job& job, const Value& model, const std::string& name) {
    const Data data(job);
    require_columns(model, data.x);
    const Value network = network_of(job, model);
    const kiln::Function formula = job.plugin.formula("predicting.kiln", name).with(job.run.options);
    Value all;
    data.each_batch(width_of(model), [&](const Batch& batch) {
        if (batch.first == 0) all = formula(network, batch.rows["x"]);
        if (batch.first == 0 && batch.last == data.x.rows()) return;
        if (batch.first == 0)
            all = job("predicting.kiln", "lengthened", all, data.x.rows());
        else
            formula.call(
                {.positional = {network, batch.rows["x"]}, .out = {all.tensor().rows(batch.first, batch.last)}});
    });
    return all;
}

Value project(const Job& job) { return kiln::record({{"h", for_all_rows(job, model_of(job), "project")}}); }

Value predict(const Job& job) {
    const Value model = model_of(job), scores = for_all_rows(job, model, "score");
    const bool regresses = model["task"].as_string() == "regress";
    return kiln::record({{"y", regresses ? scores : job("predicting.kiln", "decide", network_of(job, model), scores)},
                         {"scores", scores}});
}

Value evaluate(const Job& job) {
    const Data data(job);
    const Value model = model_of(job), network = network_of(job, model);
    require_columns(model, data.x);
    check_targets(model, *data.y);
    const Value classes = classifies(model) ? joined_labels(job, model["classes"], labels_in(job, *data.y)) : Value();
    Value totals;
    data.each_batch(width_of(model), [&](const Batch& batch) {
        totals = job("predicting.kiln", "tally", totals, network, classes, batch.rows);
    });
    const Value report = job("predicting.kiln", "report", totals, data.x.rows(), network);
    return classes.is_none() ? report : report.with_fields({{"classes", classes}});
}

Value map(const Job& job, kiln::DType asked) {
    const Data data(job);
    return visualize(job, data, working_dtype(asked, data.x));
}

struct Elm : kiln::Plugin {
    using Plugin::Plugin;

    // Labels keep their own dtype and the sums are float64, so the option is applied by hand.
    template <auto op>
    Value perform(kiln::Context& run, const Value& inputs) const {
        const kiln::DType asked = std::exchange(run.options.dtype, KILN_NO_DTYPE);
        if constexpr (std::invocable<decltype(op), Job>)
            return op({*this, run, inputs});
        else
            return op({*this, run, inputs}, asked);
    }

    static constexpr kiln::Op<Elm> ops[] = {{"fit", &Elm::perform<fit>},
                                            {"update", &Elm::perform<update>},
                                            {"merge", &Elm::perform<merge>},
                                            {"set", &Elm::perform<set>},
                                            {"add_neurons", &Elm::perform<add_neurons>},
                                            {"prune", &Elm::perform<prune>},
                                            {"rank", &Elm::perform<rank>},
                                            {"select", &Elm::perform<choose>},
                                            {"project", &Elm::perform<project>},
                                            {"predict", &Elm::perform<predict>},
                                            {"evaluate", &Elm::perform<evaluate>},
                                            {"visualize", &Elm::perform<map>}};
};

}  // namespace
}  // namespace elm

KILN_PLUGIN(elm::Elm)
