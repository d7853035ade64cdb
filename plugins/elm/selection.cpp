#include "selection.hpp"

#include <cmath>
#include <numeric>
#include <set>

#include "layer.hpp"
#include "model.hpp"
#include "targets.hpp"

namespace elm {
namespace {

using Positions = std::vector<std::int64_t>;

constexpr std::int64_t ranked_together = 64;

// Any first part of this order holds each group in proportion.
Positions interleaved(const Value& model) {
    std::vector<double> turns;
    for (const Value& group : model["groups"].items())
        for (std::int64_t size = group["neurons"].as_int(), i = 0; i < size; ++i)
            turns.push_back((double(i) + 0.5) / double(size));
    Positions order(turns.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](std::int64_t neuron) { return turns[neuron]; });
    return order;
}

Positions sizes_to_try(const Job& job, std::int64_t neurons) {
    std::set<std::int64_t> sizes;
    const Value given = job.input("neurons");
    if (given.is_none())
        for (double size = double(neurons); size >= 0.5 && sizes.size() < 10; size /= 1.6)
            sizes.insert(std::llround(size));
    else
        for (const Value& size : given.kind() == KILN_KIND_INT ? std::vector{given} : given.items())
            sizes.insert(size.as_int());
    require(!sizes.empty() && *sizes.rbegin() <= neurons, "elm: neurons must be from 1 to the model's ", neurons);
    return {sizes.begin(), sizes.end()};
}

std::vector<double> ridges_to_try(const Job& job, const Value& model) {
    const Value given = job.input("ridge");
    if (given.is_none()) return job("selection.kiln", "usual_ridges", model["hh"], model["bias"]).to_vector<double>();
    if (given.kind() == KILN_KIND_FLOAT) return {given.as_float()};
    require(given.count() > 0, "elm: there is no ridge to try");
    std::vector<double> ridges(given.count());
    std::ranges::transform(given.items(), ridges.begin(), &Value::as_float);
    return ridges;
}

// The errors of each number of neurons with each ridge.
class Trials {
public:
    Trials(const Job& job, const Value& model, const Data& data)
        : sizes(sizes_to_try(job, neurons_of(model))),
          ridges(ridges_to_try(job, model)),
          job_(job),
          data_(data),
          totals_(sizes.size(), 0) {}

    Positions order_for(const Value& model) const {
        return job_.input("ranked").as_bool() ? rank_neurons(job_, model, sizes.back()).order : interleaved(model);
    }

    // Judges what the model's sums give, on one fold of the data.
    void judge(const Value& model, const Positions& order, bool leaves_out, std::int64_t fold = 0,
               std::int64_t folds = 1) {
        const Value network = network_of(job_, model);
        const std::int64_t outputs = model["ht"].tensor().size() / neurons_of(model);
        for (std::size_t i = 0; i < sizes.size(); ++i) {
            const Tensor neurons = job_.run.resident(kiln::wrap(order.data(), {sizes[i]}));
            const Value basis = job_("solving.kiln", "decompose", model["hh"], model["ht"], neurons, model["bias"]);
            const Value inverses =
                job_("solving.kiln", "inverses", basis, kiln::wrap(ridges.data(), {std::ssize(ridges)}));
            data_.each_batch(4 * (neurons_of(model) + outputs * std::ssize(ridges)), [&](const Batch& batch) {
                if (const Value rows = batch.fold(job_, fold, folds); !rows.is_none())
                    totals_[i] = job_("selection.kiln", "judge", totals_[i], network, rows, neurons, basis, inverses,
                                      leaves_out);
            });
        }
    }

    // `which` is 0 for the errors and 1 for the accuracies.
    std::vector<double> means(std::size_t which) const {
        std::vector<double> all;
        for (const Value& total : totals_) {
            const std::vector<double> sums = total.to_vector<double>();
            require(sums.back() > 0, "elm: every row has weight 0");
            for (std::size_t i = 0; i < ridges.size(); ++i)
                all.push_back(sums[which * ridges.size() + i] / sums.back());
        }
        std::ranges::replace_if(all, [](double mean) { return std::isnan(mean); }, INFINITY);
        return all;
    }

    const Positions sizes;
    const std::vector<double> ridges;

private:
    const Job& job_;
    const Data& data_;
    std::vector<Value> totals_;
};

// Its sums are those of the folds, so taking a fold away leaves no rounding of its own.
Value fitted_by_folds(const Job& job, Value model, const Data& data, std::int64_t folds) {
    require(folds <= data.x.rows(), "elm: ", data.x.rows(), " rows cannot make ", folds, " folds");
    model = without_data(model);
    for (std::int64_t fold = 0; fold < folds; ++fold) model = with_data(job, model, data, fold, folds);
    return model;
}

}  // namespace

Ranking rank_neurons(const Job& job, const Value& model, std::int64_t count) {
    Value state = job("selection.kiln", "start_ranking", model["hh"], model["ht"], model["ridge"],
                      job("solving.kiln", "noise", neurons_of(model), model["bias"]));
    Ranking ranking;
    for (std::int64_t done = 0; done < count; done += ranked_together) {
        const auto [next, order, gains] =
            job("selection.kiln", "rank_more", state, std::min(ranked_together, count - done)).unpack<3>();
        state = next;
        std::ranges::copy(order.to_vector<std::int64_t>(), std::back_inserter(ranking.order));
        std::ranges::copy(gains.to_vector<double>(), std::back_inserter(ranking.gains));
        job.run.progress(double(ranking.order.size()) / double(count));
    }
    return ranking;
}

Value select(const Job& job, const Value& model, const Data& data) {
    const std::string method = job.input("method").as_string();
    const std::int64_t folds = method == "kfold" ? job.input("folds").as_int() : 1;
    const Value whole = method == "validation" ? model : fitted_by_folds(job, model, data, folds);
    Trials trials(job, whole, data);
    Positions order = trials.order_for(whole);
    if (method != "kfold") trials.judge(whole, order, method == "loo");
    for (std::int64_t fold = 0; method == "kfold" && fold < folds; ++fold) {
        const Value part = with_data(job, without_data(model), data, fold, folds);
        const Value others = whole.with_fields(job("training.kiln", "combine", whole, part, -1).fields());
        trials.judge(others, trials.order_for(others), false, fold, folds);
    }

    const std::vector<double> errors = trials.means(0), accuracies = trials.means(1);
    const auto best = std::size_t(std::ranges::min_element(errors) - errors.begin());
    order.resize(trials.sizes[best / trials.ridges.size()]);
    std::ranges::sort(order);
    const Value chosen =
        with_only_neurons(job, whole, order)
            .with_fields({{"ridge", trials.ridges[best % trials.ridges.size()]}, {"relative_ridge", 0.0}});
    const kiln::Shape grid{std::ssize(trials.sizes), std::ssize(trials.ridges)};
    Fields report{{"error", errors[best]},
                  {"tried_neurons", job.array(trials.sizes)},
                  {"tried_ridges", job.array(trials.ridges)},
                  {"errors", job.array(errors, grid)}};
    if (model["task"].as_string() != "regress") report.emplace_back("accuracies", job.array(accuracies, grid));
    return solved(job, chosen).with_fields(report);
}

}  // namespace elm
