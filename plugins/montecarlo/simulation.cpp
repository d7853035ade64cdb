#include "simulation.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>

namespace montecarlo {
namespace {

constexpr std::int64_t most_sobol_dimensions = 20'000, most_bridged_steps = 4096;

std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
std::int64_t whole_blocks(std::int64_t count) { return std::max<std::int64_t>(count / 4 * 4, 4); }

// Row i makes step i's normal from those that fix the path's end, then its middle, then its quarters, and so on.
Numbers brownian_bridge(const Numbers& lengths) {
    const std::size_t n = lengths.size();
    Numbers times(n + 1), bridge(n * n);
    std::partial_sum(lengths.begin(), lengths.end(), times.begin() + 1);
    // A column tilts the path up over some steps and back down over the next.
    const auto tilt = [&](std::size_t column, std::size_t first, std::size_t last, double height) {
        for (std::size_t i = first; i < last; ++i)
            bridge[i * n + column] = height * std::sqrt(lengths[i]) / (times[last] - times[first]);
    };
    tilt(0, 0, n, std::sqrt(times[n]));
    std::queue<std::pair<std::size_t, std::size_t>> spans({{0, n}});
    for (std::size_t column = 1; !spans.empty(); spans.pop()) {
        const auto [first, last] = spans.front();
        if (last - first < 2) continue;
        const std::size_t middle = (first + last) / 2;
        const double height =
            std::sqrt((times[middle] - times[first]) * (times[last] - times[middle]) / (times[last] - times[first]));
        tilt(column, first, middle, height);
        tilt(column++, middle, last, -height);
        spans.emplace(first, middle);
        spans.emplace(middle, last);
    }
    return bridge;
}

}  // namespace

std::int64_t paths_asked(const Value& inputs, const std::string& name) {
    const bool has_tolerance = !inputs["tolerance"].is_none();
    require(!has_tolerance || inputs["tolerance"].as_float() > 0, "the tolerance must be above 0");
    return !inputs[name].is_none() ? inputs[name].as_int() : has_tolerance ? 10'000'000'000 : 1'000'000;
}

double largest_error(const Estimate& estimate) {
    return estimate.variance.empty() ? 0 : std::sqrt(std::ranges::max(estimate.variance));
}

Array Estimate::error() const {
    Array error(mean.shape, variance);
    for (double& value : error.values) value = std::sqrt(value);
    return error;
}

// The totals that the kernels give, added up for each scrambling.
class Simulation::Tally {
public:
    explicit Tally(std::int64_t scramblings) : totals_(scramblings) {}

    void add(std::int64_t scrambling, const Value& moments) {
        shapes_ = moments[0];
        const Numbers chunk = moments[1].to_vector<double>();
        totals_[scrambling].resize(chunk.size());
        std::ranges::transform(totals_[scrambling], chunk, totals_[scrambling].begin(), std::plus());
    }

    // Every rank's totals, added in the ranks' order. One that had no samples has none.
    Tally of_all_ranks(const kiln::Runtime& runtime) const {
        if (runtime.rank_count() == 1) return *this;
        std::vector<Value> own;
        for (const Numbers& total : totals_)
            if (!shapes_.is_none()) own.push_back(kiln::list({shapes_, kiln::own(Numbers(total))}));
        Tally all(std::ssize(totals_));
        for (const Value& part : runtime.gather(kiln::list(own)))
            for (std::size_t scrambling = 0; scrambling < part.count(); ++scrambling)
                all.add(std::int64_t(scrambling), part[scrambling]);
        return all;
    }

    // Also gives the most samples that were not finite in any one part, and which part that is first.
    Estimates estimates(double samples, std::pair<double, std::size_t>& failed) const {
        Estimates all;
        std::size_t at = 0;
        for (const Value& extents : shapes_.items()) {
            Estimate estimate{Array({}, {}), {}};
            std::size_t size = 1;
            for (const Value& extent : extents.items()) size *= estimate.mean.shape.emplace_back(extent.as_int());
            double bad = 0;
            for (const Numbers& total : totals_) bad += total[at];
            if (failed.first == 0) failed = {bad, all.size()};
            for (std::size_t i = at + 1; i <= at + size; ++i) add_element(estimate, i, i + size, samples);
            at += 1 + 2 * size;
            all.push_back(std::move(estimate));
        }
        return all;
    }

private:
    void add_element(Estimate& estimate, std::size_t sum, std::size_t squares, double samples) const {
        const auto repeats = double(totals_.size());
        double mean = 0, spread = 0;
        for (const Numbers& total : totals_) mean += total[sum] / samples / repeats;
        for (const Numbers& total : totals_) spread += std::pow(total[sum] / samples - mean, 2) / repeats;
        if (repeats == 1) spread = totals_[0][squares] / samples - mean * mean;
        // Below this it is the sums' rounding.
        if (spread <= (repeats == 1 ? 1e-14 : 1e-28) * mean * mean) spread = 0;
        estimate.mean.values.push_back(mean);
        estimate.variance.push_back(spread / ((repeats == 1 ? samples : repeats) - 1));
    }

    Value shapes_;
    std::vector<Numbers> totals_;
};

Simulation::Simulation(kiln::Context& run, const Formulas& formulas, const Value& inputs, Needs needs,
                       std::uint64_t purpose)
    : run_(run),
      formulas_(formulas),
      needs_(std::move(needs)),
      steps_(std::ssize(needs_.lengths)),
      key_(std::int64_t((run.options.stream + (purpose << 32)) >> 2)),
      chunk_(inputs.get("batch").is_none() ? 0 : inputs["batch"].as_int()),
      is_antithetic_(inputs.contains("antithetic") && inputs["antithetic"].as_bool()),
      is_sobol_(inputs["generator"].as_string() == "sobol") {
    const std::int64_t dimensions = steps_ * needs_.factors;
    if (is_sobol_) {
        require(dimensions <= most_sobol_dimensions && steps_ <= most_bridged_steps, "sobol takes at most ",
                most_bridged_steps, " steps and ", most_sobol_dimensions, " draws for a path, not ", steps_, " and ",
                dimensions);
        if (inputs.contains("scramblings")) scramblings_ = inputs["scramblings"].as_int();
        if (steps_ > 1)
            bridge_ = Array({steps_, steps_}, brownian_bridge(needs_.lengths)).on(run.runtime, run.options.device);
    }
    if (const std::string name = inputs["generator"].as_string(); name != "philox")
        curand_.emplace(run, name, *run.options.seed * 0x9e3779b97f4a7c15 + std::uint64_t(key_), dimensions);
}

std::int64_t Simulation::chunk(std::int64_t elements) const {
    if (chunk_ > 0) return whole_blocks(chunk_);
    // Each is short enough for progress to be shown, and small enough for what its kernels might store.
    const bool on_gpu = run_.options.device.starts_with("cuda");
    const std::int64_t draws = steps_ * needs_.factors, work = on_gpu ? 1LL << 35 : 1LL << 26;
    const std::int64_t held = std::max({elements, curand_ ? 4 * draws : 0, 4 * needs_.factors});
    return whole_blocks(std::min(std::max<std::int64_t>(work / draws, on_gpu ? 1 << 20 : 1 << 12),
                                 (on_gpu ? 1 << 26 : 1 << 23) / held));
}

Value Simulation::bits(std::int64_t first, std::int64_t count) {
    if (!curand_) return {};
    require(!is_sobol_ || first + count <= 1LL << 32, "sobol has 2**32 points for each scrambling");
    kiln::Tensor room = run_(formulas_.at("room"), count * steps_ * needs_.factors).tensor();
    curand_->fill(room, first);
    return room;
}

Value Simulation::draws_from(const Value& bits, std::int64_t first, std::int64_t count, std::int64_t scrambling) {
    const Value table = !curand_ ? Value()
                        : is_sobol_
                            ? run_(formulas_.at("from_sobol"), bits, steps_, needs_.factors, needs_.is_uniform,
                                   key_ + scrambling, bridge_)
                            : run_(formulas_.at("from_sequence"), bits, steps_, needs_.factors, needs_.is_uniform);
    return kiln::record({{"table", table},
                         {"key", key_},
                         {"block", first / 4},
                         {"count", count},
                         {"factors", needs_.factors},
                         {"is_uniform", needs_.is_uniform},
                         {"is_antithetic", is_antithetic_}});
}

Value Simulation::draws(std::int64_t first, std::int64_t count) {
    return draws_from(bits(first, count), first, count, 0);
}

Estimates Simulation::estimate(const Sampler& sampler, std::int64_t paths, const std::string& what,
                               const Value& tolerance, const std::function<double(const Estimates&)>& worst_error) {
    const std::int64_t most = ceil_div(paths, paths_per_sample());
    Tally tally(scramblings_);
    samples_ = 0;
    for (std::int64_t goal = tolerance.is_none() ? most : std::min<std::int64_t>(most, is_sobol_ ? 1 << 10 : 1 << 16);
         ;) {
        // A sample's draws depend on its number alone, so the ranks can take any of them, in blocks of 4.
        const kiln::Share blocks = run_.runtime.share_of(ceil_div(goal - samples_, 4));
        const std::int64_t first = samples_ + 4 * blocks.first, last = std::min(samples_ + 4 * blocks.last, goal);
        for (std::int64_t at = first; at < last;) {
            const std::int64_t count = std::min(chunk(), last - at);
            const Value points = bits(at, count);
            for (std::int64_t scrambling = 0; scrambling < scramblings_; ++scrambling)
                tally.add(scrambling, sampler(draws_from(points, at, count, scrambling)));
            at += count;
            run_.progress(1 - double(goal - samples_) / double(goal) * double(last - at) / double(last - first));
        }
        samples_ = goal;
        std::pair<double, std::size_t> failed;
        Estimates found = tally.of_all_ranks(run_.runtime).estimates(double(samples_), failed);
        require(failed.first == 0, failed.second == 0 ? what : "a Greek or the control", " is NaN or infinite for ",
                std::int64_t(failed.first), " of ", samples_ * scramblings_, is_antithetic_ ? " pairs of " : " ",
                needs_.is_uniform ? "points" : "paths");
        if (tolerance.is_none()) return found;
        const double error = worst_error(found);
        // No error at all may only mean that a rare event has not happened yet.
        if (error <= tolerance.as_float() && (error > 0 || samples_ * scramblings_ >= 1 << 24)) return found;
        if (samples_ == most) {
            if (error > 0)
                run_.warn(
                    text("after ", paths_used(), " samples the standard error is ", error, ", above the tolerance"));
            return found;
        }
        const double growth = is_sobol_    ? 2
                              : error == 0 ? 16
                                           : std::clamp(1.05 * std::pow(error / tolerance.as_float(), 2), 1.1, 64.0);
        goal = std::min(most, std::int64_t(double(samples_) * growth) / 1024 * 1024);
    }
}

}  // namespace montecarlo
