// Semi-NMF. The maths is in semi.kiln.

#include "ops.hpp"
#include "stopping.hpp"

namespace nmf {
namespace {

class Semi : public Solver {
public:
    // With `fixed_f`, only G changes.
    Semi(const Job& job, Tensor x, Value start, const Value& fixed_f)
        : f(fixed_f.is_none() ? job.call("semi", "best_f", x, start) : fixed_f),
          g(std::move(start)),
          job_(job),
          x_(std::move(x)),
          fixed_xf_(fixed_f.is_none() ? Value() : job.call("semi", "correlations", x_, f)),
          update_(job.formula("semi", fixed_f.is_none() ? "iterate" : "better_g")) {}

    void iterate() override {
        if (!fixed_xf_.is_none()) {
            g = job_.run(update_, fixed_xf_, f, g);
            return;
        }
        const Value next = job_.run(update_, x_, f, g);
        f = next[0];
        g = next[1];
    }

    double loss() override { return job_.call("semi", "total_loss", x_, f, g).as_float(); }

    Value state() const override { return kiln::list({f, g}); }
    void restore(const Value& state) override { std::tie(f, g) = std::pair(state[0], state[1]); }

    Value f, g;

private:
    const Job& job_;
    Tensor x_;
    Value fixed_xf_;
    kiln::Function update_;
};

}  // namespace

Fields fit_semi(Job& job) {
    const Tensor given = real_array(job.input("x"), "x", 2);
    job.work_in_dtype_of(given);
    const Tensor x = job.checked(given, "x", Sign::Any);
    const std::int64_t rank = job.rank_or_width_of("g");
    require(!job.has("g") || !job.has("init"), "give either init, or a g to start from");
    const bool is_random = job.has("init") && job.input("init").as_string() == "random";
    Semi solver(job, x,
                job.has("g") ? job.factor("g", {x.shape()[1], rank}, "columns of x, rank", Sign::NotNegative)
                             : job.call("semi", is_random ? "random_g" : "clustered_g", x, rank),
                {});
    const Fields outcome = solve(job, solver);
    return Fields{{"f", solver.f}, {"g", solver.g}} + outcome;
}

Fields transform_semi(Job& job, const Value& model) {
    const Tensor x = real_array(job.input("v"), "v", 2), f = real_array(model["f"], "the model's f", 2);
    require(x.shape()[0] == f.shape()[0], "the model takes columns of " + std::to_string(f.shape()[0]) +
                                              " entries, but v has shape " + kiln::text(x.shape()));
    job.work_in_dtype_of(x);
    const Value start = job.call("start", "level_factor", kiln::list({x.shape()[1], f.shape()[1]}), 1.0, job.dtype());
    Semi solver(job, job.checked(x, "v", Sign::Any), start, job.checked(f, "the model's f", Sign::Any));
    const Fields outcome = solve(job, solver);
    return Fields{{"g", solver.g}} + outcome;
}

}  // namespace nmf
