// Sparse principal components.

#include <algorithm>
#include <cmath>

#include "coders.hpp"

namespace pursuit {
namespace {

constexpr const char* spannogram_file = "spannogram.kiln";
constexpr std::int64_t components_version = 1;
constexpr double most_directions = 1e8;
constexpr std::int64_t batch_elements = std::int64_t{1} << 22;

Value read_covariance(Job& job, const Value& inputs) {
    const bool has_signals = !inputs["signals"].is_none();
    job.require(has_signals == inputs["covariance"].is_none(), "give either signals or a covariance");
    const std::string name = has_signals ? "signals" : "covariance";
    job.choose_dtype({inputs[name]});
    const Tensor given = job.matrix(inputs[name], name);
    const kiln::Shape shape = given.shape();
    checked_energy(job, given, name);
    if (has_signals) {
        job.require(shape[0] > 1, "a covariance needs two signals or more, but their shape is " + kiln::text(shape));
        return job(spannogram_file, "covariance_of", given, job.dtype);
    }
    job.require(shape[0] == shape[1] && shape[0] > 0, "covariance must be square, but has shape " + kiln::text(shape));
    Value covariance = job("problem.kiln", "cast", given, job.dtype);
    job.require(job(spannogram_file, "is_symmetric", covariance).as_bool(), "covariance must be symmetric");
    return covariance;
}

}  // namespace

Value sparse_pca(Job& job, const Value& inputs) {
    Value covariance = read_covariance(job, inputs);
    const std::int64_t columns = covariance.shape()[0], k = inputs["k"].as_int(),
                       wanted = inputs["components"].as_int();
    for (const char* name : {"k", "components"})
        job.require(inputs[name].as_int() <= columns, std::string(name) + " is " + inputs[name].to_string() +
                                                          ", but the data has only " + counted(columns, "column"));
    const std::int64_t d = std::min(inputs["d"].as_int(), columns);
    const double directions = std::ceil(std::pow(4 / inputs["epsilon"].as_float(), double(d)));
    job.require(directions <= most_directions,
                "(4 / epsilon)^d is more than 10^8 directions; lower d or raise epsilon");
    const auto batches = std::int64_t(std::ceil(directions * double(std::max(columns, k * k)) / batch_elements));
    const auto per_batch = std::int64_t(std::ceil(directions / double(batches)));

    Value found;
    for (std::int64_t done = 0; done < wanted; ++done) {
        const Value span = job(spannogram_file, "leading_span", covariance, d);
        Value best;
        for (std::int64_t batch = 1; batch <= batches; ++batch) {
            best = job(spannogram_file, "search", best, covariance, span, k, per_batch);
            job.progress((double(done) + double(batch) / double(batches)) / double(wanted));
        }
        const Value component = job(spannogram_file, "component", covariance, best[1]);
        found = done == 0 ? component : job.join(found, component);
        if (done + 1 < wanted) covariance = job(spannogram_file, "deflate", covariance, component["components"]);
    }
    if (const std::int64_t empty = job(spannogram_file, "count_empty", found["variance"]).as_int())
        job.run.warn("no variance was left for " + counted(empty, "component"));

    kiln::Fields model = found.fields();
    model.insert(model.begin(), {{"kind", "pursuit.sparse_pca"}, {"version", components_version}});
    return kiln::record(model);
}

}  // namespace pursuit
