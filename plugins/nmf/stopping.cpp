#include "stopping.hpp"

#include <algorithm>
#include <cmath>

namespace nmf {

double error_of(double loss) { return std::sqrt(2 * std::max(loss, 0.0)); }

Fields solve(const Job& job, Solver& solver) {
    const std::int64_t most = job.input("max_iter").as_int(), every = job.input("check_every").as_int();
    const double tol = job.input("tol").as_float();
    std::int64_t done = 0;
    std::vector<double> history;
    // Gives whether the solver kept its new factors.
    const auto measure = [&] {
        const double loss = solver.loss();
        if (solver.retreats(loss)) {
            history.push_back(history.back());
            return false;
        }
        require(std::isfinite(loss),
                "the loss is " + number_text(loss) + " after " + std::to_string(done) + " iterations; " +
                    (solver.loss_may_be_negative() ? "it must be finite for every entry, zeros included"
                                                   : "scale the data down, or use float64"));
        history.push_back(loss < 0 && solver.loss_may_be_negative() ? -error_of(-loss) : error_of(loss));
        return true;
    };

    if (const Value kept = job.run.resume(); kept.is_none()) {
        measure();
    } else {
        done = kept["done"].as_int();
        history = kept["history"].to_vector<double>();
        solver.restore(job.run.resident(kept["solver"]));
    }
    bool converged = false;
    while (done < most && !converged) {
        job.run.checkpoint([&] {
            return kiln::record(
                {{"done", done}, {"history", kiln::own(std::vector(history))}, {"solver", solver.state()}});
        });
        const std::int64_t count = std::min(every, most - done);
        for (std::int64_t i = 0; i < count; ++i) {
            solver.iterate();
            job.run.progress(double(done++) / double(most));
        }
        const double before = history.back();
        if (!measure() || tol == 0) continue;
        // A last, shorter stretch is held to the same rate.
        const double fall = (before - history.back()) * double(every) / double(count);
        converged = solver.unrest(history[0] == 0 ? 0 : fall / std::abs(history[0])) < tol;
    }
    job.run.progress(1);
    if (!converged && tol > 0 && most > 0)
        job.run.warn("it did not converge in " + std::to_string(most) + " iterations; raise max_iter or tol");
    return {{"error", history.back()},
            {"iterations", done},
            {"converged", converged},
            {"history", job.run.runtime.copy(kiln::wrap(history.data(), {std::ssize(history)}), "cpu")}};
}

}  // namespace nmf
