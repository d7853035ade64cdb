#include "layer.hpp"

#include <map>

namespace elm {
namespace {

constexpr std::int64_t default_neurons = 1000, most_neurons = 1 << 17;

// The field of a group that holds its function, and that function.
std::pair<std::string, Value> neuron_of(const Job& job, const Value& given) {
    static const std::map<std::string, std::pair<const char*, const char*>> named{
        {"lin", {"activation", "lambda z: z"}},
        {"sigm", {"activation", "lambda z: 1 / (1 + exp(z))"}},
        {"rbf_l1", {"distance", "lambda x, centre: sum(abs(x - centre))"}},
        {"rbf_l2", {"distance", "lambda x, centre: sqrt(sum((x - centre) ** 2))"}},
        {"rbf_linf", {"distance", "lambda x, centre: amax(abs(x - centre))"}}};
    if (given.kind() == KILN_KIND_FUNCTION) return {"activation", given};
    if (given.kind() == KILN_KIND_STRING) {
        const auto [field, formula] = named.at(given.as_string());
        return {field, job.plugin.runtime.function(formula)};
    }
    require(given.count() == 1 && given.get("distance").kind() == KILN_KIND_FUNCTION,
            "elm: an activation is a function, a name such as rbf_l2, or {distance: a function of two vectors}");
    return {"distance", given["distance"]};
}

std::vector<Value> one_or_several(const Value& given) {
    return given.kind() == KILN_KIND_LIST ? given.items() : std::vector{given};
}

// One number of neurons is shared out among the groups.
std::vector<std::int64_t> group_sizes(const Job& job, std::int64_t groups) {
    std::vector<std::int64_t> sizes;
    if (job.input("neurons").kind() == KILN_KIND_LIST) {
        for (const Value& size : job.input("neurons").items()) sizes.push_back(size.as_int());
        require(std::ssize(sizes) == groups, "elm: there are ", sizes.size(), " numbers of neurons for ", groups,
                " activations");
        return sizes;
    }
    const Value given = job.has("weights") ? job.input("weights") : job.input("bias");
    const std::int64_t total = job.has("neurons")                                  ? job.input("neurons").as_int()
                               : given.is_none() || given.tensor().shape().empty() ? default_neurons
                                                                                   : given.tensor().shape().back();
    require(groups > 0 && total >= groups, "elm: ", total, " neurons cannot be shared among ", groups, " activations");
    for (std::int64_t group = 0; group < groups; ++group) sizes.push_back((total + groups - 1 - group) / groups);
    return sizes;
}

Value given_array(const Job& job, const std::string& name, const kiln::Shape& shape) {
    if (!job.has(name)) return {};
    const Table table(job, name);
    require(table.shape == shape, "elm: ", name, " must have shape ", shape, ", not ", table.shape);
    table.refuse_any("is_not_finite", "finite");
    return table.batch(0, table.rows());
}

}  // namespace

Value empty_layer(const Job& job, const Data& data, const char* dtype) {
    const bool is_scaled = !job.has("scale") || job.input("scale").as_bool();
    return job("layer.kiln", "empty_layer", data.extents, data.x.rows(), is_scaled, dtype)
        .with_fields({{"groups", kiln::list({})}});
}

Value with_new_neurons(const Job& job, const Value& model, const Data& data) {
    const std::vector<Value> kinds =
        one_or_several(job.has("activation") ? job.input("activation") : job.plugin.runtime.function("tanh"));
    const std::vector<std::int64_t> sizes = group_sizes(job, std::ssize(kinds));
    std::vector<Value> groups;
    std::int64_t count = 0;
    for (std::size_t i = 0; i < kinds.size(); ++i) {
        groups.push_back(kiln::record({{"neurons", sizes[i]}, neuron_of(job, kinds[i])}));
        count += sizes[i];
    }
    require(neurons_of(model) + count <= most_neurons, "elm: a layer has at most ", most_neurons, " neurons");
    const Value weights = given_array(job, "weights", {data.x.columns(), count}),
                bias = given_array(job, "bias", {count});

    // The draws depend on the seed and on the neurons before them, and not on how the data came.
    kiln::Options options = job.run.options;
    options.stream = job.first_stream + std::uint64_t(neurons_of(model));
    const Value draws = job.plugin.formula("layer.kiln", "draw").with(options)(data.x.columns(), count, data.x.rows());
    const bool is_radial = std::ranges::any_of(groups, [](const Value& group) { return group.contains("distance"); });
    const auto [added, is_fit] = job("layer.kiln", "add_neurons", layer_of(model), kiln::list(groups), draws,
                                     is_radial ? data.pick(draws["rows"]) : Value(), weights, bias)
                                     .unpack<2>();
    require(is_fit.as_bool(), "elm: the bias of a radial neuron is its squared width, and must be above 0");
    const std::vector<Value> before = model["groups"].items();
    groups.insert(groups.begin(), before.begin(), before.end());
    return model.with_fields(added.fields()).with_fields({{"groups", kiln::list(groups)}});
}

Value with_only_neurons(const Job& job, const Value& model, const std::vector<std::int64_t>& kept) {
    std::vector<Value> groups;
    std::int64_t end = 0;
    for (const Value& group : model["groups"].items()) {
        const auto first = std::ranges::lower_bound(kept, end);
        const std::int64_t count = std::ranges::lower_bound(kept, end += group["neurons"].as_int()) - first;
        if (count > 0) groups.push_back(group.with_fields({{"neurons", count}}));
    }
    return model.with_fields(job("layer.kiln", "keep", model, kiln::wrap(kept.data(), {std::ssize(kept)})).fields())
        .with_fields({{"groups", kiln::list(groups)}});
}

Value layer_of(const Value& model) {
    Fields layer;
    for (const char* name : {"groups", "center", "scale", "weights", "bias"}) layer.emplace_back(name, model[name]);
    return kiln::record(layer);
}

void require_same_layer(const Job& job, const Value& first, const Value& other, std::size_t position) {
    const auto refuse_unless = [&](bool is_same, const char* what) {
        require(is_same, "elm: models 0 and ", position, " differ in their ", what,
                "; fit each part with `like` set to one model");
    };
    const auto has_same = [&](const char* field) {
        return job("layer.kiln", "are_equal", first[field], other[field]).as_bool();
    };
    refuse_unless(has_same("weights") && has_same("bias"), "hidden layer");
    refuse_unless(has_same("center") && has_same("scale") && has_same("offset"), "scaling");
    refuse_unless(job("layer.kiln", "act_alike", layer_of(first), layer_of(other)).as_bool(), "activations");
}

void require_columns(const Value& model, const Table& x) {
    const std::int64_t columns = model["center"].tensor().size();
    require(x.columns() == columns, "elm: the model takes ", columns, " features, but x has shape ", x.shape,
            x.shape == kiln::Shape{columns} ? "; for one sample, use x[None]" : "");
}

}  // namespace elm
