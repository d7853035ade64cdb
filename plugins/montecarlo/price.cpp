#include <algorithm>

#include "greeks.hpp"
#include "ops.hpp"

namespace montecarlo {
namespace {

// The elements that a Bermudan's training paths may hold, at about this many for each date.
constexpr std::int64_t training_elements = 1 << 26, elements_per_date = 16;

// The estimates are of the value, the control and their difference, which gives the covariance.
Estimate controlled(const Estimates& parts, const Array& known) {
    Estimate result = parts[0];
    require(parts[1].mean.shape == result.mean.shape, "the control must have the payoff's shape, or be one number");
    require(known.shape.empty() || known.shape == result.mean.shape,
            "control_price must have the payoff's shape, or be one number");
    for (std::size_t i = 0; i < result.variance.size(); ++i) {
        const double covariance = (parts[0].variance[i] + parts[1].variance[i] - parts[2].variance[i]) / 2;
        const double weight = parts[1].variance[i] > 0 ? covariance / parts[1].variance[i] : 0;
        result.mean.values[i] -= weight * (parts[1].mean.values[i] - known.values[known.shape.empty() ? 0 : i]);
        result.variance[i] = std::max(result.variance[i] - weight * covariance, 0.0);
    }
    return result;
}

// The policy is learnt on paths of its own, so the price does not profit from hindsight.
void learn_policy(kiln::Context& run, const Formulas& formulas, const Value& inputs, Job& job) {
    require(inputs["payoff"].kind() == KILN_KIND_FUNCTION, "a Bermudan takes one payoff that gives one number");
    job.record = job.record.with_fields({{"scale", run(formulas.at("size_of_prices"), job.record).as_float()}});
    const std::int64_t count =
        std::min(inputs["training_paths"].as_int(), training_elements / elements_per_date / job.steps);
    require(count >= 100, job.steps, " dates are too many for a Bermudan");
    Simulation training(run, formulas, kiln::record({{"generator", "philox"}}), {job.lengths, job.factors}, 1);
    job.record = job.record.with_fields({{"policy", run(formulas.at("train"), job.record, training.draws(0, count))}});
}

}  // namespace

Value price(kiln::Context& run, const Formulas& formulas, const Value& inputs) {
    require(!inputs["payoff"].is_none() || !inputs["cashflow"].is_none(), "there is no payoff and no cashflow");
    const bool has_control = !inputs["control"].is_none();
    require(has_control != inputs["control_price"].is_none(), "a control and its control_price come together");
    Job job(run, formulas, inputs);
    Simulation simulation(run, formulas, inputs, {job.lengths, job.factors});
    const std::int64_t paths = paths_asked(inputs, "paths");
    if (inputs["exercise"].as_string() == "bermudan") learn_policy(run, formulas, inputs, job);
    const Greeks greeks(run, formulas, job, inputs["greeks"]);

    const auto value_of = [&](const Estimates& parts) {
        return has_control ? controlled(parts, Array(inputs["control_price"])) : parts[0];
    };
    const Estimates parts = simulation.estimate(
        [&](const Value& draws) { return run(formulas.at("price"), job.record, greeks.pathwise(), draws); }, paths,
        "the payoff", inputs["tolerance"], [&](const Estimates& so_far) { return largest_error(value_of(so_far)); });
    const Estimate value = value_of(parts);
    kiln::Fields outputs{{"price", value.mean.on(run.runtime, "cpu")},
                         {"stderr", value.error().on(run.runtime, "cpu")},
                         {"paths", simulation.paths_used()}};
    std::vector<Value> names;
    for (const auto& [name, payoff] : inputs["payoff"].fields()) names.emplace_back(name);
    if (!names.empty()) outputs.emplace_back("names", kiln::list(names));
    std::ranges::move(greeks.finish(std::span(parts).subspan(has_control ? 3 : 1), simulation),
                      std::back_inserter(outputs));
    return kiln::record(outputs);
}

}  // namespace montecarlo
