#include <numeric>

#include "marching.hpp"

namespace simulate {
namespace {

constexpr const char* cascade_file = "cascade.kiln";

struct Matrix {
    Value entries, diagonal;
};

Matrix read_matrix(const Job& job, const char* name, std::int64_t size) {
    const Value given = job.input(name);
    const bool is_csr = given.kind() == KILN_KIND_CSR;
    const Shape shape = is_csr ? given.shape() : job.dense(name).shape();
    require(shape == Shape{size, size}, "phi has ", size, " rows, so ", name, " must have shape ", Shape{size, size},
            ", not ", shape);
    if (!is_csr) {
        const Tensor entries = job.finite(name);
        return {entries, job(cascade_file, "dense_diagonal", entries)};
    }
    const Value entries =
        kiln::csr(job.finite(given[0].tensor(), kiln::text(name, ".data")), job.run.resident(given[1].tensor()),
                  job.run.resident(given[2].tensor()), size, size);
    return {entries, job(cascade_file, "csr_diagonal", entries)};
}

std::int64_t count_steps(const Job& job) {
    std::int64_t steps = job.has("steps") ? job.input("steps").as_int() : -1;
    for (const char* name : {"dx", "density"}) {
        const Shape shape = job.has(name) ? job.dense(name).shape() : Shape{};
        require(shape.size() <= 1, name, " must be a number or a vector, but has shape ", shape);
        if (shape.empty()) continue;
        require(steps < 0 || steps == shape[0], name, " has ", shape[0], " entries, but there are ", steps, " steps");
        steps = shape[0];
    }
    require(steps >= 0, "give steps, or a dx for each step");
    return steps;
}

Tensor depths_of(const Job& job, const Course& course) {
    if (job.dense("dx").ndim() == 0) return times_of(job, course, job.input("dx").as_float());
    std::vector<double> reached = job.input("dx").to_vector<double>(), depths;
    std::partial_sum(reached.begin(), reached.end(), reached.begin());
    for (const std::int64_t step : course.stops) depths.push_back(step == 0 ? 0 : reached[step - 1]);
    return job.array(depths);
}

}  // namespace

Value cascade(const Job& job) {
    job.choose_dtype({"phi", "a", "b"});
    Tensor phi = job.finite("phi");
    require((phi.ndim() == 1 || phi.ndim() == 2) && phi.size() > 0,
            "phi must be a vector, or have a column for each case, but has shape ", phi.shape());
    require(job.has("b") == job.has("density"), "b and density come together");
    const std::int64_t steps = count_steps(job), size = phi.shape()[0];
    const Matrix a = read_matrix(job, "a", size), b = job.has("b") ? read_matrix(job, "b", size) : Matrix{};
    const Value dx = job.positive("dx"), density = job.has("b") ? job.positive("density") : Value();
    if (steps > 0) {
        const auto [step, loss] = job(cascade_file, "greatest_loss", a.diagonal, b.diagonal, dx, density).unpack<2>();
        if (loss.as_float() > 2)
            job.run.warn(kiln::text("step ", step.as_int(), " takes ", loss.as_float(),
                                    " times an entry of phi from it. ",
                                    "Past 2, forward Euler is unstable; use a smaller dx"));
    }

    const auto advance = [&](std::int64_t first, std::int64_t count) {
        const Value advanced = job(cascade_file, "euler", phi, a.entries, b.entries, dx, density, first, count);
        phi = advanced[0].tensor();
        return advanced[1].as_bool();
    };
    const Course course = march(job, steps, {advance, [&] { return phi; }, "try a smaller dx"});
    return kiln::record({{"phi", phi}, {"x", depths_of(job, course)}}).with_fields(course.series.fields());
}

}  // namespace simulate
