// The three ops. The maths is in the .kiln files.

#include <algorithm>
#include <cmath>
#include <future>

#include "greeks.hpp"

namespace montecarlo {
namespace {

// The elements that a Bermudan's training paths may hold, at about this many for each date.
constexpr std::int64_t training_elements = 1 << 26, elements_per_date = 16;

std::int64_t paths_asked(const Value& inputs, const std::string& name) {
    const bool has_tolerance = !inputs["tolerance"].is_none();
    require(!has_tolerance || inputs["tolerance"].as_float() > 0, "the tolerance must be above 0");
    return !inputs[name].is_none() ? inputs[name].as_int() : has_tolerance ? 10'000'000'000 : 1'000'000;
}

double largest_error(const Estimate& estimate) {
    return estimate.variance.empty() ? 0 : std::sqrt(std::ranges::max(estimate.variance));
}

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

class MonteCarlo : public kiln::Plugin {
    // Sixteen bits are too few for a path.
    static void widen(kiln::Context& run) {
        if (run.options.dtype == kiln::float16 || run.options.dtype == kiln::bfloat16)
            run.options.dtype = kiln::float32;
    }

    // The policy is learnt on paths of its own, so the price does not profit from hindsight.
    void learn_policy(kiln::Context& run, const Value& inputs, Job& job) const {
        require(inputs["payoff"].kind() == KILN_KIND_FUNCTION, "a Bermudan takes one payoff that gives one number");
        job.record = job.record.with_fields({{"scale", run(formulas_.at("size_of_prices"), job.record).as_float()}});
        const std::int64_t count =
            std::min(inputs["training_paths"].as_int(), training_elements / elements_per_date / job.steps);
        require(count >= 100, job.steps, " dates are too many for a Bermudan");
        Simulation training(run, formulas_, kiln::record({{"generator", "philox"}}), {job.lengths, job.factors}, 1);
        job.record =
            job.record.with_fields({{"policy", run(formulas_.at("train"), job.record, training.draws(0, count))}});
    }

    Value price(kiln::Context& run, const Value& inputs) const {
        widen(run);
        require(!inputs["payoff"].is_none() || !inputs["cashflow"].is_none(), "there is no payoff and no cashflow");
        const bool has_control = !inputs["control"].is_none();
        require(has_control != inputs["control_price"].is_none(), "a control and its control_price come together");
        Job job(run, formulas_, inputs);
        Simulation simulation(run, formulas_, inputs, {job.lengths, job.factors});
        const std::int64_t paths = paths_asked(inputs, "paths");
        if (inputs["exercise"].as_string() == "bermudan") learn_policy(run, inputs, job);
        const Greeks greeks(run, formulas_, job, inputs["greeks"]);

        const auto value_of = [&](const Estimates& parts) {
            return has_control ? controlled(parts, Array(inputs["control_price"])) : parts[0];
        };
        const Estimates parts = simulation.estimate(
            [&](const Value& draws) { return run(formulas_.at("price"), job.record, greeks.pathwise(), draws); }, paths,
            "the payoff", inputs["tolerance"],
            [&](const Estimates& so_far) { return largest_error(value_of(so_far)); });
        const Estimate value = value_of(parts);
        kiln::Fields outputs{{"price", value.mean.on(runtime, "cpu")},
                             {"stderr", value.error().on(runtime, "cpu")},
                             {"paths", simulation.paths_used()}};
        std::vector<Value> names;
        for (const auto& [name, payoff] : inputs["payoff"].fields()) names.emplace_back(name);
        if (!names.empty()) outputs.emplace_back("names", kiln::list(names));
        std::ranges::move(greeks.finish(std::span(parts).subspan(has_control ? 3 : 1), simulation),
                          std::back_inserter(outputs));
        return kiln::record(outputs);
    }

    Value paths(kiln::Context& run, const Value& inputs) const {
        widen(run);
        const Job job(run, formulas_, inputs);
        Simulation simulation(run, formulas_, inputs, {job.lengths, job.factors});
        std::optional<kiln::Rows> file;
        if (!inputs["file"].is_none()) file = kiln::Rows::create(inputs["file"].as_string());
        const std::int64_t count = inputs["paths"].as_int(), chunk = simulation.chunk(2 * (job.steps + 1) * job.assets);
        Value all;
        // While one chunk is computed, the one before it is copied and the one before that written.
        std::future<Value> copying;
        std::future<void> writing;
        const auto write_copied = [&] {
            if (!copying.valid()) return;
            const Value rows = copying.get();
            if (writing.valid()) writing.get();
            writing = std::async(std::launch::async, [&file, rows] { file->write(rows); });
        };
        for (std::int64_t first = 0; first < count; first += chunk) {
            const std::int64_t last = std::min(first + chunk, count);
            kiln::Arguments arguments{{job.record, simulation.draws(first, last - first)}};
            if (!all.is_none()) arguments.out = {all.tensor().rows(first, last)};
            const Value rows = formulas_.at("prices").with(run.options).call(arguments);
            write_copied();
            if (file)
                copying = std::async(std::launch::async, [this, rows] {
                    return rows.tensor().device() == "cpu" ? rows : runtime.copy(rows, "cpu");
                });
            else if (first == 0)
                all = last == count ? rows : run(formulas_.at("lengthened"), rows, count);
            run.progress(double(last) / double(count));
        }
        write_copied();
        const Value times = run(formulas_.at("times"), job.record);
        if (!file) return kiln::record({{"t", times}, {"s", all}});
        writing.get();
        file->finish();
        return kiln::record({{"t", times}});
    }

    Value integrate(kiln::Context& run, const Value& inputs) const {
        widen(run);
        Array lower(inputs["lower"]), upper(inputs["upper"]);
        const kiln::Function f = runtime.callable(inputs["f"]);
        const std::size_t takes = f.is_definition() ? f.parameters().size() - f.optional_parameters().size() : 1;
        const std::size_t given = std::max(lower.values.size(), upper.values.size());
        const bool is_box = !lower.shape.empty() || !upper.shape.empty(),
                   is_spread = takes > 1 && (!is_box || takes == given);
        const std::size_t dimensions = is_spread ? takes : given;
        require(dimensions <= 256, dimensions, " dimensions are past the limit of 256");
        for (Array* corner : {&lower, &upper}) {
            require(corner->shape.empty() || (corner->shape == Shape{std::int64_t(dimensions)} && dimensions > 0),
                    "lower and upper must be numbers, or vectors of one length");
            require(std::ranges::all_of(corner->values, [](double number) { return std::isfinite(number); }),
                    "the box must be finite");
            corner->values.resize(dimensions, corner->values[0]);
            if (is_box || is_spread) corner->shape = {std::int64_t(dimensions)};
        }
        const auto on_device = [&](const Array& corner) {
            return runtime.copy(kiln::wrap(corner.values.data(), corner.shape), run.options.device);
        };
        const Value from = on_device(lower), to = on_device(upper);
        Simulation simulation(run, formulas_, inputs, {{1}, std::int64_t(dimensions), true});
        const Estimate found = simulation.estimate(
            [&](const Value& draws) { return run(formulas_.at("integral"), inputs["f"], from, to, is_spread, draws); },
            paths_asked(inputs, "points"), "f", inputs["tolerance"],
            [](const Estimates& so_far) { return largest_error(so_far[0]); })[0];
        return kiln::record({{"value", found.mean.on(runtime, "cpu")},
                             {"stderr", found.error().on(runtime, "cpu")},
                             {"points", simulation.paths_used()}});
    }

    Formulas formulas_;

public:
    MonteCarlo(kiln::Runtime host, std::filesystem::path own) : Plugin(std::move(host), std::move(own)) {
        const auto load = [this](const char* file, std::initializer_list<const char*> names) {
            for (const char* name : names) formulas_.emplace(name, formula(file, name));
        };
        load("models.kiln", {"gbm", "heston", "merton", "custom", "least_eigenvalue"});
        load("paths.kiln", {"price", "is_smooth", "differences", "prices", "times", "lengthened", "size_of_prices",
                            "train", "integral"});
        load("tables.kiln", {"room", "from_sequence", "from_sobol"});
    }

    static constexpr kiln::Op<MonteCarlo> ops[] = {
        {"price", &MonteCarlo::price}, {"paths", &MonteCarlo::paths}, {"integrate", &MonteCarlo::integrate}};
};

}  // namespace
}  // namespace montecarlo

KILN_PLUGIN(montecarlo::MonteCarlo)
