#include <cmath>

#include "marching.hpp"

namespace simulate {
namespace {

constexpr const char* nbody_file = "nbody.kiln";
constexpr std::int64_t most_dimensions = 8;

Value per_body(const Job& job, const char* name, const Tensor& values, const Tensor& positions) {
    const std::int64_t bodies = positions.shape()[0];
    require(values.ndim() == 0 || values.shape() == Shape{bodies}, name, " must be a number or one for each of the ",
            bodies, " bodies, but has shape ", values.shape());
    return job(nbody_file, "per_body", values, positions);
}

// A law's parameters are bound by name, so a misspelt param would otherwise leave a default in force.
kiln::Function checked_law(const Job& job, const Value& params) {
    require(!job.has("potential") || !job.has("force"), "give a potential or a force, not both");
    const Value given = job.input(job.has("force") ? "force" : "potential");
    const kiln::Function law =
        given.is_none() ? job.plugin.formula("laws.kiln", "gravity") : job.run.runtime.callable(given);
    const std::vector<std::string> read = law.parameters();
    const auto reads = [&](const std::string& name) { return std::ranges::count(read, name) > 0; };
    require(reads("r") || reads("r2"), "the law must take the distance, as r, or its square, as r2");
    require(job.has("charges") == (reads("q1") || reads("q2")),
            job.has("charges") ? "there are charges, but the law reads neither q1 nor q2" : "the law needs charges");
    for (const auto& [name, value] : params.fields()) {
        for (const char* own : {"r", "r2", "m1", "m2", "q1", "q2"})
            require(name != own, "'", name, "' comes from the bodies, and cannot be in params");
        require(reads(name), "the law does not read '", name, "' of params");
    }
    return law;
}

Value read_system(const Job& job, const Tensor& positions) {
    kiln::Fields fields = job.input("params").fields();
    for (auto& [name, value] : fields) value = job.run.evaluated(value, "simulate: in the value of " + name);
    const Value params = kiln::record(fields);
    require(std::isfinite(job.input("softening").as_float()), "softening must be finite");
    const Value system = kiln::record(
        {{"masses", per_body(job, "masses", job.positive("masses"), positions)},
         {"charges", job.has("charges") ? per_body(job, "charges", job.finite("charges"), positions) : Value()},
         {"law", checked_law(job, params)},
         {"law_gives", job.has("force") ? "force" : "potential"},
         {"params", params},
         {"softening", job.input("softening")}});
    return system.with_fields(
        {{"pairs", job(nbody_file, "pulls_itself_finitely", system).as_bool() ? "all" : "others"}});
}

}  // namespace

Value nbody(const Job& job) {
    job.choose_dtype({"positions", "velocities"});
    const Tensor positions = job.finite("positions");
    const Shape shape = positions.shape();
    require(shape.size() == 2 && positions.size() > 0 && shape[1] <= most_dimensions, "positions needs a row of 1 to ",
            most_dimensions, " coordinates for each body, but has shape ", shape);
    const Value velocities = job.has("velocities") ? job.finite("velocities") : Value();
    if (job.has("velocities"))
        require(velocities.tensor().shape() == shape, "velocities has shape ", velocities.tensor().shape(),
                ", but positions ", shape);
    const double dt = job.input("dt").as_float();
    require(std::isfinite(dt) && dt != 0, "dt must be finite and not 0");
    const Value system = read_system(job, positions);

    Value state = job(nbody_file, "start", positions, velocities, system);
    const std::int64_t lost = job(nbody_file, "first_lost_body", state, system).as_int();
    require(lost < 0, "the force on body ", lost,
            " is not finite at the start. If another is in the same place, give a ",
            "softening; if the numbers are huge or tiny, use float64 or other units");
    Simulation simulation{[&](std::int64_t, std::int64_t count) {
                              const Value advanced = job(nbody_file, "leapfrog", state, system, dt, count);
                              state = advanced[0];
                              return advanced[1].as_bool();
                          },
                          [&] { return job(nbody_file, "snapshot", state, job.input("snapshot")); },
                          "try a smaller dt or more softening"};
    if (job.input("measure").as_bool()) simulation.measure = [&] { return job(nbody_file, "measure", state, system); };
    const Course course = march(job, job.input("steps").as_int(), simulation);
    return kiln::record({{"positions", state["x"]}, {"velocities", state["v"]}, {"t", times_of(job, course, dt)}})
        .with_fields(course.series.fields());
}

}  // namespace simulate
