#pragma once

#include "job.hpp"

namespace simulate {

struct Simulation {
    // Takes `count` steps from step `first`, and says whether the state is still finite.
    std::function<bool(std::int64_t first, std::int64_t count)> advance;
    std::function<Value()> snapshot;
    // What to try if the state does not stay finite.
    std::string advice;
    // A record of arrays to note at each stop.
    std::function<Value()> measure = [] { return kiln::record({}); };
};

struct Course {
    // The steps at which it stopped: the start, each multiple of `every`, and the end.
    std::vector<std::int64_t> stops;
    // The snapshots, unless they went to a file, and each measure, with a row for each stop.
    Value series;
};

// Runs to the end, by the job's `every` and `file`.
Course march(const Job& job, std::int64_t steps, const Simulation& simulation);

Tensor times_of(const Job& job, const Course& course, double dt);

}  // namespace simulate
