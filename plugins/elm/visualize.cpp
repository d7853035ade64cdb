#include "visualize.hpp"

namespace elm {
namespace {

constexpr std::int64_t most_samples = 50'000;

Value whole(const Job& job, const std::string& name, std::int64_t rows, std::int64_t columns) {
    const Table table(job, name);
    require(table.shape == kiln::Shape{rows, columns}, "elm: ", name, " must have shape ", kiln::Shape{rows, columns},
            ", not ", table.shape);
    table.refuse_any("is_not_finite", "finite");
    return table.batch(0, rows);
}

}  // namespace

Value visualize(const Job& job, const Data& data, const char* dtype) {
    const std::int64_t count = data.x.rows();
    require(count <= most_samples, "elm: a map holds at most ", most_samples, " samples, not ", count);
    const Value points =
        job.has("points") ? whole(job, "points", count, 2) : job("visualize.kiln", "spread_points", count);
    const Value hat = job.has("hat")
                          ? whole(job, "hat", count, count)
                          : job("visualize.kiln", "hat_matrix", points, job.input("neurons"), job.input("activation"));
    auto [x, a, order] = job("visualize.kiln", "prepare", data.x.batch(0, count), hat, dtype).unpack<3>();

    const std::int64_t most_sweeps = job.input("max_iter").as_int();
    std::vector<double> history{job("visualize.kiln", "similarity", x, a, order).as_float()};
    bool is_settled = false;
    while (!is_settled && std::ssize(history) <= most_sweeps) {
        const Value swept = job("visualize.kiln", "sweep", x, a, order);
        order = swept[0];
        is_settled = swept[1].as_int() == 0;
        history.push_back(job("visualize.kiln", "similarity", x, a, order).as_float());
        job.run.progress(double(history.size() - 1) / double(most_sweeps));
    }
    if (!is_settled) job.run.warn(kiln::text("swaps still helped after ", most_sweeps, " sweeps; raise max_iter"));
    return kiln::record({{"permutation", order},
                         {"points", points},
                         {"places", job("visualize.kiln", "places", points, order)},
                         {"similarity", history.back()},
                         {"iterations", history.size() - 1},
                         {"converged", is_settled},
                         {"history", job.array(history)}});
}

}  // namespace elm
