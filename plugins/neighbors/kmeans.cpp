// k-means: its starts, its runs and when they stop.

#include <bit>
#include <cfloat>
#include <cmath>

#include "ops.hpp"

namespace neighbors {
namespace {

constexpr const char *kmeans_file = "kmeans.kiln", *kmeans_kind = "neighbors.kmeans";
constexpr std::int64_t kmeans_version = 1;

struct Run {
    Value centers, labels = {};
    double inertia = 0;
    std::vector<double> history = {};
    bool converged = false;
};

// Each point's label from the def `name`, which makes a matrix of centres x points.
Tensor label_in_blocks(const Job& job, const char* name, const Tensor& x, const Value& centers, const Value& argument) {
    const Tensor labels = job("rows.kiln", "blank", length_of(x), "int64").tensor();
    // The compiler would cut a larger product into blocks that are too small for a GPU.
    const std::int64_t elements = std::min<std::int64_t>(job.block_elements(), 1 << 25);
    const std::int64_t step = 64 * divide_up(elements, 64 * length_of(centers.tensor()));
    for (std::int64_t first = 0; first < length_of(x); first += step) {
        const std::int64_t last = std::min(first + step, length_of(x));
        job.write(labels.rows(first, last), kmeans_file, name, {x.rows(first, last), centers, argument});
    }
    return labels;
}

Value exact_labels(const Job& job, const Tensor& x, const Value& centers) {
    const Value by_differences = job.plugin.formula(kmeans_file, "by_differences");
    if (!suits_products(x)) return label_in_blocks(job, "nearest", x, centers, by_differences);
    const Value labels = label_in_blocks(job, "nearest_if_clear", x, centers, job(kmeans_file, "middle", centers));
    const auto [rows, unclear] = job(kmeans_file, "unclear", labels, x).unpack<2>();
    return job("rows.kiln", "mended", labels, rows,
               label_in_blocks(job, "nearest", unclear.tensor(), centers, by_differences));
}

class Lloyd {
public:
    Lloyd(const Job& job, const Value& data, std::int64_t k)
        : job_(job),
          data_(data),
          x_(data["x"]),
          k_(k),
          energy_(data["energy"].as_float()),
          uses_products_(suits_products(x_)) {}

    Value seeds(double progress) {
        const auto trials = 2 + std::int64_t(std::log(double(k_)));
        Value state = job_(kmeans_file, "first_seed", data_, k_);
        for (std::int64_t number = 1; number < k_; ++number) {
            state = job_(kmeans_file, "next_seed", data_, state[0], state[1], number, trials, distances());
            job_.run.progress(progress);
        }
        return gives_up_products(job_(kmeans_file, "total", state[1]).as_float()) ? seeds(progress) : state[0];
    }

    // It reports its progress between `from` and `to`.
    Run settle(const Value& start, double from, double to) {
        const double enough = job_.input("tol").as_float() * energy_ / double(x_.size());
        const std::int64_t most = job_.input("max_iter").as_int();
        Value clusters = job_(kmeans_file, "no_clusters", x_, k_);
        Run run{start};
        while (!run.converged && std::ssize(run.history) < most) {
            clusters = regrouped(clusters, label_in_blocks(job_, "nearest", x_, run.centers, distances()));
            Means next = means(clusters, run.centers);
            if (gives_up_products(next.inertia)) continue;
            run.history.push_back(next.inertia);
            if (next.empties > 0) {
                clusters =
                    regrouped(clusters, job_(kmeans_file, "refilled", clusters, run.centers, data_, next.empties));
                next = means(clusters, run.centers);
            }
            run.centers = next.centers;
            run.converged = next.moves <= enough;
            job_.run.progress(std::lerp(from, to, double(run.history.size()) / double(most)));
        }
        return run;
    }

private:
    struct Means {
        Value centers;
        double inertia, moves;
        std::int64_t empties;
    };

    Means means(const Value& clusters, const Value& centers) const {
        const Value found = job_(kmeans_file, "means", clusters, centers, data_);
        const std::vector<double> measures = found[1].to_vector<double>();
        return {found[0], measures[0], measures[1], std::int64_t(measures[2])};
    }

    // Powers of two keep the shapes few.
    Value regrouped(const Value& clusters, const Value& labels) const {
        const auto changes = std::uint64_t(job_(kmeans_file, "count_changes", clusters, labels).as_int());
        const auto room = std::min(std::int64_t(std::bit_ceil(changes | 255)), length_of(x_));
        return job_(kmeans_file, "regrouped", clusters, labels, data_, room);
    }

    Value distances() const {
        return job_.plugin.formula(kmeans_file, uses_products_ ? "by_products" : "by_differences");
    }

    // Products round in proportion to the energy, which blurs clusters that are far tighter than the whole.
    bool gives_up_products(double inertia) {
        const double epsilon = job_.dtype == "float32" ? FLT_EPSILON : DBL_EPSILON;
        return inertia < 1e4 * epsilon * energy_ && std::exchange(uses_products_, false);
    }

    const Job& job_;
    Value data_;
    Tensor x_;
    std::int64_t k_;
    double energy_;
    bool uses_products_;
};

}  // namespace

Value kmeans(Job& job) {
    job.require(job.has("k") || job.has("start"), "give k, or centres to start from");
    job.choose_dtype({job.input("x")});
    const Tensor x = job.points();
    const Value start = job.has("start") ? Value(job.rows_like(job.input("start"), "start", x, "x")) : Value();
    const std::int64_t k = start.is_none() ? job.input("k").as_int() : length_of(start.tensor());
    const std::int64_t runs = job.input("runs").as_int();
    job.require(k > 0, "start has no centres");
    if (job.has("k"))
        job.require(job.input("k").as_int() == k, "k is ", job.input("k").as_int(), ", but start has ", k, " centres");
    job.require(k <= length_of(x), "k is ", k, ", but x has shape ", x.shape(), ", with a row for each point");
    job.require(runs == 1 || start.is_none(), "all runs from one start would be alike; leave out runs or start");

    const Value data = job(kmeans_file, "centred", x);
    Lloyd lloyd(job, data, k);
    Run best;
    for (std::int64_t number = 0; number < runs; ++number) {
        const double from = double(number) / double(runs), to = double(number + 1) / double(runs);
        const Value first = start.is_none() ? lloyd.seeds(from) : job(kmeans_file, "moved", start, data["origin"], -1);
        Run run = lloyd.settle(first, from, to);
        run.centers = job(kmeans_file, "moved", run.centers, data["origin"], 1);
        run.labels = exact_labels(job, x, run.centers);
        run.inertia = job(kmeans_file, "inertia", x, run.centers, run.labels).as_float();
        if (number == 0 || run.inertia < best.inertia) best = std::move(run);
    }

    if (const std::int64_t used = job(kmeans_file, "clusters_used", best.labels, k).as_int(); used < k)
        job.run.warn(
            kiln::text("only ", used, " of the ", k, " clusters have points; x may have too few distinct rows"));
    if (!best.converged && !best.history.empty() && job.input("tol").as_float() > 0)
        job.run.warn(kiln::text("the centres were still moving after max_iter = ", best.history.size(), " iterations"));
    return kiln::record({{"kind", kmeans_kind},
                         {"version", kmeans_version},
                         {"centers", best.centers},
                         {"labels", best.labels},
                         {"inertia", best.inertia},
                         {"iterations", best.history.size()},
                         {"converged", best.converged},
                         {"history", job.array(best.history)}});
}

Value predict(Job& job) {
    const Value model = job.input("model");
    job.require(kiln::kind_of(model) == kmeans_kind && model.contains("centers"),
                "the model is not one that neighbors.kmeans made");
    kiln::require_version(model, kmeans_version, "neighbors: the model");
    job.choose_dtype({model["centers"], job.input("x")});
    const Tensor centers = job.rows(model["centers"], "the centres");
    job.require(length_of(centers) > 0, "the model has no centres");
    const Tensor x = job.rows_like(job.input("x"), "x", centers, "the centres");
    const Value labels = exact_labels(job, x, centers);
    return kiln::record({{"labels", labels}, {"inertia", job(kmeans_file, "inertia", x, centers, labels)}});
}

}  // namespace neighbors
