#include "greeks.hpp"

#include <algorithm>
#include <cmath>

namespace montecarlo {
namespace {

constexpr double first_step = 0.04;
constexpr int most_refinements = 5;

// Whether halving the step changed the difference by more than noise can explain.
bool is_biased(const Estimate& fine, const Estimate& gap) {
    for (std::size_t i = 0; i < gap.variance.size(); ++i)
        if (std::abs(gap.mean.values[i]) > 3 * std::sqrt(std::max(gap.variance[i], fine.variance[i] / 4)) +
                                               1e-5 * std::abs(fine.mean.values[i]) + 1e-9)
            return true;
    return false;
}

}  // namespace

Greeks::Greeks(kiln::Context& run, const Formulas& formulas, const Job& job, const Value& wanted)
    : run_(run), formulas_(formulas), job_(job) {
    std::string known;
    for (const auto& [name, value] : job.params) known += name + ", ";
    for (const Value& word : wanted.items()) {
        const std::string name = word.as_string(),
                          parameter = name == "gamma" && !job.params.contains(name) ? "spot" : name;
        require(job.params.contains(parameter), "there is no Greek for '", name, "'; known: ", known, "gamma");
        require(name != "maturity" || !job.has_dates, "a Greek for maturity needs steps, not dates");
        if (std::ranges::count(wanted_, name, &decltype(wanted_)::value_type::first) == 0)
            wanted_.emplace_back(name, is_smooth(parameter));
    }
}

bool Greeks::is_smooth(const std::string& name) const {
    return run_(formulas_.at("is_smooth"), job_.record, name, job_.factors).as_bool();
}

Value Greeks::pathwise() const {
    kiln::Fields names;
    for (const auto& [name, is_pathwise] : wanted_)
        if (is_pathwise && job_.params.contains(name)) names.emplace_back(name, Value());
    return kiln::record(names);
}

// The step shrinks until its bias is lost in the noise.
Estimate Greeks::by_differences(const std::string& name, int order, bool of_slopes, Simulation& simulation) const {
    const Array& parameter = job_.params.at(name);
    const std::size_t elements = parameter.values.size();
    const std::int64_t paths = simulation.paths_used();
    Estimate whole{Array({}, {}), {}};
    for (std::size_t element = 0; element < elements; ++element) {
        const double value = parameter.values[element];
        double h = first_step * (value == 0                             ? 0.1
                                 : name == "rate" || name == "dividend" ? std::max(std::abs(value), 0.1)
                                                                        : std::abs(value));
        if ((name == "rho" || name == "correlation") && std::abs(value) < 1) h = first_step * (1 - std::abs(value));
        const auto sampler = [&](const Value& draws) {
            return run_(formulas_.at("differences"), job_.record, name, element, h, order, of_slopes, draws);
        };
        Estimates found;
        for (int round = 0; found.empty() || is_biased(found[0], found[1]); ++round, h /= 4) {
            if (round > most_refinements) {
                run_.warn(text("the differences for ", name,
                               " do not settle, so the price may have no such derivative there"));
                break;
            }
            found = simulation.estimate(sampler, paths, "the payoff, with " + name + " moved,");
        }
        const std::size_t size = found[0].variance.size();
        whole.mean.shape = found[0].mean.shape;
        whole.mean.values.resize(size * elements);
        whole.variance.resize(size * elements);
        for (std::size_t i = 0; i < size; ++i) {
            whole.mean.values[i * elements + element] = found[0].mean.values[i];
            whole.variance[i * elements + element] = found[0].variance[i];
        }
    }
    whole.mean.shape.insert(whole.mean.shape.end(), parameter.shape.begin(), parameter.shape.end());
    return whole;
}

kiln::Fields Greeks::finish(std::span<const Estimate> slopes, Simulation& simulation) const {
    kiln::Fields outputs, methods;
    auto slope = slopes.begin();
    for (const auto& [name, is_pathwise] : wanted_) {
        const bool is_gamma = !job_.params.contains(name);
        Estimate found = is_gamma || !is_pathwise ? Estimate{Array({}, {}), {}} : *slope++;
        // A slope of zero on every path may hide a step that is too steep for any of them to land on.
        const auto is_zero = [](double number) { return number == 0; };
        const bool differs =
            std::ranges::all_of(found.mean.values, is_zero) && std::ranges::all_of(found.variance, is_zero);
        if (differs)
            found = is_gamma ? by_differences("spot", 2, is_pathwise, simulation)
                             : by_differences(name, 1, false, simulation);
        const std::string output = is_gamma ? name : "d_" + name;
        outputs.emplace_back(output, found.mean.on(run_.runtime, "cpu"));
        outputs.emplace_back(output + "_stderr", found.error().on(run_.runtime, "cpu"));
        methods.emplace_back(output, !differs                  ? "pathwise"
                                     : is_gamma && is_pathwise ? "differences of pathwise deltas"
                                                               : "differences");
    }
    if (!methods.empty()) outputs.emplace_back("methods", kiln::record(methods));
    return outputs;
}

}  // namespace montecarlo
