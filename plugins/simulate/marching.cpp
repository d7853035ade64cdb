#include "marching.hpp"

#include "ring.hpp"

namespace simulate {
namespace {

constexpr std::int64_t most_snapshots = 10'000'000;
// A run of steps needs no word from the device. Runs grow until they take this long.
constexpr std::chrono::milliseconds long_run{100};

std::vector<std::int64_t> stops_of(std::int64_t steps, std::int64_t every) {
    require(steps / every <= most_snapshots, steps / every, " snapshots are past the limit of ", most_snapshots,
            "; raise every");
    std::vector<std::int64_t> stops;
    for (std::int64_t step = 0; step < steps; step += every) stops.push_back(step);
    stops.push_back(steps);
    return stops;
}

// Gives each array of `now` its row in the series of the same name.
void note(const Job& job, Course& course, std::int64_t row, const Value& now) {
    const kiln::Function as_row = job.plugin.formula("job.kiln", "as_row").with(job.run.options);
    for (const auto& [name, value] : now.fields()) {
        if (row == 0)
            course.series =
                course.series.with_fields({{name, job("job.kiln", "room_for", course.stops.size(), value)}});
        as_row.call({.positional = {value}, .out = {course.series[name].tensor().rows(row, row + 1)}});
    }
}

}  // namespace

Course march(const Job& job, std::int64_t steps, const Simulation& simulation) {
    require(job.has("every") || !job.has("file"), "a file needs every: the steps between its snapshots");
    Course course{stops_of(steps, job.has("every") ? job.input("every").as_int() : steps + 1), kiln::record({})};
    std::optional<Ring> ring;
    if (job.has("file")) ring.emplace(job.input("file").as_string());

    std::int64_t done = 0, run_length = 1;
    for (std::int64_t row = 0; row < std::ssize(course.stops); ++row) {
        while (done < course.stops[row]) {
            const std::int64_t count = std::min(run_length, course.stops[row] - done);
            const auto start = std::chrono::steady_clock::now();
            const bool is_finite = simulation.advance(done, count);
            done += count;
            require(is_finite, "the state is no longer finite by step ", done, "; ", simulation.advice);
            if (count == run_length && std::chrono::steady_clock::now() - start < long_run) run_length *= 4;
            job.run.progress(double(done) / double(steps));
        }
        note(job, course, row, simulation.measure());
        // The copy is made here, while a GPU is idle. In the ring's thread it would queue behind the next steps.
        if (ring)
            ring->add(job.run.runtime.copy(job("job.kiln", "as_row", simulation.snapshot()), "cpu"));
        else if (job.has("every"))
            note(job, course, row, kiln::record({{"snapshots", simulation.snapshot()}}));
    }
    if (ring) ring->finish();
    return course;
}

Tensor times_of(const Job& job, const Course& course, double dt) {
    std::vector<double> times;
    for (const std::int64_t step : course.stops) times.push_back(double(step) * dt);
    return job.array(times);
}

}  // namespace simulate
