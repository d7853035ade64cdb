// Online kernel matrix factorisation. The maths is in kernel.kiln.

#include <algorithm>
#include <cmath>

#include "ops.hpp"
#include "stopping.hpp"

namespace nmf {
namespace {

constexpr std::int64_t default_budget = 256;
// Points are encoded in batches that give the kernel this many entries.
constexpr std::int64_t kernel_entries = std::int64_t{1} << 22;
// How far a kernel's matrix may be from symmetric and semi-definite, as a share of its largest eigenvalue.
constexpr double kernel_slack = 1e-3;

// The record that the formulas call `model`, from the fields that a saved one has.
Value working_model(const Job& job, const Value& saved, const Tensor& budget) {
    const Value kernel =
        kiln::record({{"name", saved["kernel"]},
                      {"gamma", saved["gamma"]},
                      {"function", saved.contains("kernel_function") ? saved["kernel_function"] : Value()}});
    const Tensor k_bb = job.call("kernel", "gram", kernel, budget, budget).tensor();
    require(k_bb.ndim() == 2, "the kernel must give one number for two points; sum over their coordinates");
    return kiln::record({{"kernel", kernel},
                         {"budget", budget},
                         {"k_bb", job.checked(k_bb, "the budget's kernel matrix K", Sign::Any)},
                         {"alpha", saved["alpha"]}});
}

// Gives the loss, and the rows of H' if there is a place for them.
double encode(const Job& job, const Value& model, const Value& w, const Tensor& x, std::vector<Value>* codes) {
    const kiln::Function encode = job.formula("kernel", "encode");
    const std::int64_t rows = x.shape()[0], step = std::max<std::int64_t>(kernel_entries / w.tensor().shape()[0], 1);
    double loss = 0;
    for (std::int64_t first = 0; first < rows; first += step) {
        const Value part = job.run(encode, model, w, x.rows(first, std::min(first + step, rows)));
        if (codes) codes->push_back(part[0]);
        loss += part[1].as_float();
    }
    require(std::isfinite(loss), "the kernel gave NaN, or values that are too large");
    return loss;
}

Fields codes_and_error(const Job& job, const Value& model, const Value& w, const Tensor& x) {
    std::vector<Value> codes;
    const double loss = encode(job, model, w, x, &codes);
    return {{"h", job.call("start", "swap_last_axes", job.joined_rows(codes))}, {"error", error_of(loss)}};
}

// An iteration is one pass over the points.
class Descent : public Solver {
public:
    Descent(const Job& job, Tensor x, Value model) : job_(job), x_(std::move(x)), model_(std::move(model)) {
        const Value k_bb = model_["k_bb"];
        const auto [values, vectors, asymmetry] = job.call("kernel", "spectrum", k_bb).unpack<3>();
        const auto spectrum = values.to_vector<double>();
        largest_eigenvalue_ = spectrum.front();
        require(std::max(asymmetry.as_float(), -spectrum.back()) <= kernel_slack * largest_eigenvalue_,
                "the kernel must be symmetric and positive semi-definite, and on the budget it is not");
        const std::int64_t rank = job.rank_or_width_of("w"), points = std::ssize(spectrum);
        require(rank <= points, "a rank of " + std::to_string(rank) +
                                    " needs a budget of as many points, and there are " + std::to_string(points));
        require(!job.has("w") || !job.has("init"), "give either init, or a w to start from");
        if (job.has("w"))
            w = job.factor("w", {points, rank}, "points of the budget, rank", Sign::Any);
        else if (job.has("init") && job.input("init").as_string() == "random")
            w = job.call("kernel", "random_w", k_bb, rank);
        else
            w = job.call("kernel", "spectral_w", values, vectors, rank);
    }

    void iterate() override {
        const kiln::Function descend = job_.formula("kernel", "descend"), pick = job_.formula("kernel", "chosen_rows");
        const std::int64_t rows = x_.shape()[0], step = std::min(job_.input("batch").as_int(), rows);
        const Value order = job_.input("shuffle").as_bool() ? job_.call("kernel", "order_of", x_) : Value();
        for (std::int64_t first = 0; first < rows; first += step) {
            const std::int64_t last = std::min(first + step, rows);
            const Value x =
                order.is_none() ? x_.rows(first, last) : job_.run(pick, x_, order.tensor().rows(first, last));
            // A short last batch is noisier, so it counts for less.
            const double share = job_.input("step").as_float() * double(last - first) / double(step);
            w = job_.run(descend, model_, w, x, largest_eigenvalue_, job_.input("decay"), share);
        }
    }

    double loss() override { return encode(job_, model_, w, x_, nullptr); }
    double unrest(double fall) override { return std::abs(fall); }
    Value state() const override { return w; }
    void restore(const Value& state) override { w = state; }

    Value w;

private:
    const Job& job_;
    Tensor x_;
    Value model_;
    double largest_eigenvalue_ = 0;
};

Tensor budget_of(const Job& job, const Tensor& x) {
    const Value given = job.input("budget");
    if (given.is_none() || (given.kind() == KILN_KIND_TENSOR && given.tensor().ndim() == 0)) {
        const double count = given.is_none() ? default_budget : given.as_float();
        require(count >= 1 && count == std::floor(count), "budget must be a count of points, or the points themselves");
        const Tensor order = job.call("kernel", "order_of", x).tensor();
        return job.call("kernel", "chosen_rows", x, order.rows(0, std::int64_t(std::min(count, double(order.size())))))
            .tensor();
    }
    const Tensor points = real_array(given, "budget", 2);
    require(points.shape()[1] == x.shape()[1], "budget has shape " + kiln::text(points.shape()) + " and x " +
                                                   kiln::text(x.shape()) + ", but they need the same columns");
    return job.checked(points, "budget", Sign::Any);
}

}  // namespace

Fields fit_kernel(Job& job) {
    const Tensor given = real_array(job.input("x"), "x", 2);
    job.work_in_dtype_of(given);
    const Tensor x = job.checked(given, "x", Sign::Any), budget = budget_of(job, x);
    const bool is_custom = job.input("kernel").kind() == KILN_KIND_FUNCTION;
    Fields saved{{"kernel", is_custom ? "custom" : job.input("kernel")},
                 {"gamma", job.has("gamma") ? job.input("gamma") : 1.0 / double(x.shape()[1])},
                 {"alpha", job.input("alpha")},
                 {"budget", budget}};
    if (is_custom) saved.emplace_back("kernel_function", job.input("kernel"));
    const Value model = working_model(job, kiln::record(saved), budget);
    Descent solver(job, x, model);
    const Fields outcome = solve(job, solver);
    return Fields{{"w", solver.w}, codes_and_error(job, model, solver.w, x).front()} + outcome + saved;
}

Fields transform_kernel(Job& job, const Value& model) {
    const Tensor x = real_array(job.input("v"), "v", 2), budget = real_array(model["budget"], "the model's budget", 2);
    require(x.shape()[1] == budget.shape()[1], "the model takes " + std::to_string(budget.shape()[1]) +
                                                   " columns, but v has shape " + kiln::text(x.shape()));
    job.work_in_dtype_of(x);
    const Tensor w = job.checked(real_array(model["w"], "the model's w", 2), "the model's w", Sign::Any);
    return codes_and_error(job, working_model(job, model, job.resident(budget)), w, job.checked(x, "v", Sign::Any));
}

}  // namespace nmf
