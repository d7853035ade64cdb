#include <cmath>

#include "marching.hpp"

namespace simulate {
namespace {

constexpr const char* acoustics_file = "acoustics.kiln";
constexpr double default_courant_number = 0.3;
constexpr std::int64_t longest_side = 1 << 16;

Shape read_shape(const Job& job) {
    Shape shape;
    const char* owner = "shape";
    if (job.has("shape")) {
        require(job.dense("shape").shape() == Shape{2}, "shape must be two numbers: the rows and the columns");
        job.require_all(job.positive("shape"), "is_whole", "shape", "whole");
        shape = job.input("shape").to_vector<std::int64_t>();
    }
    for (const char* name : {"pressure", "speed", "density"}) {
        if (!job.has(name)) continue;
        const Shape own = job.dense(name).shape();
        if (own.empty() && name != std::string_view("pressure")) continue;
        require(own.size() == 2, name, " must have a number for each row and column, but has shape ", own);
        if (shape.empty()) std::tie(shape, owner) = std::pair(own, name);
        require(own == shape, name, " has shape ", own, ", but the grid is ", shape, ", from ", owner);
    }
    require(!shape.empty(), "give the grid's shape, or a speed, a density or a pressure for each of its points");
    require(std::ranges::min(shape) > 0 && std::ranges::max(shape) <= longest_side, "a grid's sides must have 1 to ",
            longest_side, " points, not ", shape);
    return shape;
}

// The layer's points on both sides of an axis. It grows until the whole is even, with no factor above 5, which Fourier
// transforms are quick on.
std::pair<std::int64_t, std::int64_t> layer_around(std::int64_t points, std::int64_t least) {
    if (least == 0) return {0, 0};
    for (std::int64_t extra = 2 * least + points % 2;; extra += 2) {
        std::int64_t rest = points + extra;
        for (const int factor : {2, 3, 5})
            while (rest % factor == 0) rest /= factor;
        if (rest == 1) return {extra / 2, extra - extra / 2};
    }
}

Value read_grid(const Job& job) {
    const Shape shape = read_shape(job);
    const auto [above, below] = layer_around(shape[0], job.input("layer").as_int());
    const auto [left, right] = layer_around(shape[1], job.input("layer").as_int());
    return kiln::record({{"rows", shape[0]},
                         {"columns", shape[1]},
                         {"above", above},
                         {"below", below},
                         {"left", left},
                         {"right", right}});
}

Tensor read_points(const Job& job, const char* name, const Value& grid) {
    const Tensor points = job.finite(name);
    require((points.ndim() == 1 || points.ndim() == 2) && points.size() > 0 && points.shape().back() == 2, name,
            " needs a row and a column for each point, but has shape ", points.shape());
    job.require_all(points, "is_whole", name, "rows and columns of the grid");
    if (const std::int64_t off = job(acoustics_file, "first_off_grid", points, grid).as_int(); off >= 0) {
        const std::vector<double> all = points.to_vector<double>();
        require(false, "point ", off, " of ", name, " is (", all[2 * off], ", ", all[2 * off + 1],
                "), which is off the ", grid["rows"].as_int(), " by ", grid["columns"].as_int(), " grid");
    }
    return points;
}

Value read_sources(const Job& job, const Value& grid, const Value& medium) {
    require(job.has("sources") == job.has("signals"), "sources and signals come together");
    require(job.has("sources") || job.has("pressure"), "nothing makes a sound; give a pressure, or sources");
    if (!job.has("sources")) return {};
    require(job.has("dt"), "signals need dt, the time between their rows");
    const Tensor points = read_points(job, "sources", grid), signals = job.finite("signals");
    const std::int64_t count = points.size() / 2;
    require(signals.size() > 0 && (signals.ndim() == 1 || (signals.ndim() == 2 && signals.shape()[1] == count)),
            "signals must be a vector, or have a column for each of the ", count, " sources, but has shape ",
            signals.shape());
    return job(acoustics_file, "sources", points, signals, grid, job.input("spacing"), medium);
}

// An unstable run can look like sound for a long time before it overflows.
void require_stable(const Job& job, const Value& medium, double dt) {
    constexpr double limit = 4, rounding = 1e-5, shortfall = 0.03;
    if (job(acoustics_file, "gain_at_most", medium).as_float() <= limit * (1 + rounding)) return;
    const double gain = job(acoustics_file, "gain_at_least", medium).as_float();
    require(gain <= limit * (1 - shortfall), "a dt of ", dt, " is unstable in this medium; try ",
            dt * 1.5 / std::sqrt(gain), " or less, or smooth its sharpest changes of density");
}

}  // namespace

Value acoustics(const Job& job) {
    job.choose_dtype({"pressure", "speed", "density", "signals"});
    const Value grid = read_grid(job);
    const Tensor speed = job.positive("speed");
    const double spacing = job.positive_number("spacing");
    const double dt = job.has("dt")
                          ? job.positive_number("dt")
                          : default_courant_number * spacing / job(acoustics_file, "highest", speed).as_float();
    const Value medium =
        job(acoustics_file, "medium", speed, job.positive("density"), grid, spacing, dt, job.input("absorption"));
    const Value sources = read_sources(job, grid, medium);
    const Value sensors =
        job.has("sensors") ? job(acoustics_file, "on_grid", read_points(job, "sensors", grid), grid) : Value();
    require_stable(job, medium, dt);

    const std::int64_t steps = job.input("steps").as_int();
    Value state = job(acoustics_file, "start", job.has("pressure") ? job.finite("pressure") : Value(), grid, medium,
                      sensors, steps);
    const auto advance = [&](std::int64_t first, std::int64_t count) {
        const Value advanced = job(acoustics_file, "advance", state, medium, sources, sensors, first, count);
        state = advanced[0];
        return advanced[1].as_bool();
    };
    const auto pressure = [&] { return job(acoustics_file, "pressure", state, grid); };
    const Course course = march(job, steps, {advance, pressure, "try a smaller dt"});
    kiln::Fields results{{"pressure", pressure()}, {"dt", dt}, {"t", times_of(job, course, dt)}};
    if (job.has("sensors")) results.emplace_back("traces", state["traces"]);
    return kiln::record(results).with_fields(course.series.fields());
}

}  // namespace simulate
