#include "start.hpp"

#include <algorithm>
#include <cmath>

namespace nmf {
namespace {

// scikit-learn's choices for its randomised SVD.
constexpr std::int64_t extra_directions = 10;
constexpr int power_iterations = 7;

// The draws that follow must not depend on how many calls it took to go through the data.
void restart_draws(const Job& job, std::uint64_t purpose) { job.run.options.stream = job.first_stream + purpose; }

Factors by_nndsvd(const Job& job, const Data& data, std::int64_t rank, const std::string& init) {
    const std::int64_t most = std::min(data.rows(), data.columns());
    require(rank <= most, "init " + init + " needs a rank of at most " + std::to_string(most) + "; use init random");
    const double size = data.mean() > 0 ? data.mean() * std::sqrt(double(data.rows()) * double(data.columns())) : 1;
    Value q =
        job.call("start", "random_directions", data.columns(), std::min(rank + extra_directions, most), job.dtype());
    const kiln::Function add_power = job.formula("start", "add_power"), project = job.formula("start", "project");
    for (int pass = 0; pass < power_iterations; ++pass) {
        Value total =
            job.call("start", "level_factor", kiln::list({data.columns(), q.tensor().shape()[1]}), 0.0, job.dtype());
        data.each_batch([&](const Batch& batch) {
            if (batch.counts) total = job.run(add_power, total, batch.data, q, size);
        });
        q = job.call("start", "orthonormal", data.total(total));
        job.run.progress(0);
    }
    std::vector<Value> parts;
    data.each_batch(
        [&](const Batch& batch) { parts.push_back(batch.counts ? job.run(project, batch.data, q) : Value()); });
    const Value projected = data.joined(parts);
    restart_draws(job, 1);
    const auto [w, ht] = job.call("start", "nndsvd", projected, q, rank, init, data.mean()).unpack<2>();
    return {w, ht};
}

struct Sizes {
    std::int64_t rank = 0, frames = 1, shifts = 1;
};

// A size that is not given is read off the given factors.
Sizes sizes_of(const Job& job, const Data& data, bool is_convolutive) {
    const int axes = is_convolutive ? 3 : 2;
    const Shape w = job.has("w") ? real_array(job.input("w"), "w", axes).shape() : Shape{};
    const Shape h = job.has("h") ? real_array(job.input("h"), "h", axes).shape() : Shape{};
    require(job.has("rank") || !w.empty() || !h.empty(), "give a rank, or factors to start from");
    Sizes sizes{job.has("rank") ? job.input("rank").as_int() : w.empty() ? h[axes - 2] : w.back()};
    if (!is_convolutive) return sizes;
    require(job.has("frames") || !w.empty(), "give frames, or a w to start from");
    sizes.frames = job.has("frames") ? job.input("frames").as_int() : w[0];
    sizes.shifts = job.has("shifts") ? job.input("shifts").as_int() : h.empty() ? 1 : h[0];
    require(sizes.frames <= data.columns() && sizes.shifts <= data.rows(),
            "v has shape " + kiln::text(Shape{data.rows(), data.columns()}) + ", which is too small for " +
                std::to_string(sizes.shifts) + " shifts of its rows and " + std::to_string(sizes.frames) + " frames");
    return sizes;
}

}  // namespace

Factors starting_factors(const Job& job, const Data& data, bool is_convolutive) {
    restart_draws(job, 0);
    const Sizes sizes = sizes_of(job, data, is_convolutive);
    const std::string fixed = job.input("fixed").as_string();
    require(fixed == "none" || job.has(fixed), "to keep " + fixed + " fixed, give it");
    const bool has_one = job.has("w") || job.has("h");
    require(!job.has("init") || !has_one || (job.input("init").as_string() == "random" && job.has("w") != job.has("h")),
            "give either init, or factors to start from");
    const bool suits_svd = !is_convolutive && !has_one && sizes.rank <= std::min(data.rows(), data.columns());
    const std::string init = job.has("init") ? job.input("init").as_string() : suits_svd ? "nndsvda" : "random";
    if (init != "random") {
        const Factors plain = by_nndsvd(job, data, sizes.rank, init);
        if (!is_convolutive) return plain;
        return {job.call("start", "spread", plain.w, sizes.frames),
                job.call("start", "spread", plain.ht, sizes.shifts)};
    }

    const auto shape = [&](std::int64_t count, std::int64_t rows, std::int64_t columns) {
        return is_convolutive ? Shape{count, rows, columns} : Shape{rows, columns};
    };
    const auto made = [&](const Shape& own) {
        const Value extents = kiln::list({own.begin(), own.end()});
        const double level = std::sqrt(data.mean() / double(sizes.rank * sizes.frames * sizes.shifts));
        // Against a fixed factor there is no symmetry to break.
        const bool is_level = fixed != "none" && !job.has("init");
        return job.call("start", is_level ? "level_factor" : "random_factor", extents, level, job.dtype());
    };
    const std::string frames = is_convolutive ? "frames, " : "", shifts = is_convolutive ? "shifts, " : "";
    const Shape w_shape = shape(sizes.frames, data.rows(), sizes.rank);
    Factors factors;
    factors.w = job.has("w") ? job.factor("w", w_shape, frames + "rows of v, rank", Sign::NotNegative) : made(w_shape);
    factors.ht = job.has("h") ? job.call("start", "swap_last_axes",
                                         job.factor("h", shape(sizes.shifts, sizes.rank, data.columns()),
                                                    shifts + "rank, columns of v", Sign::NotNegative))
                              : made(shape(sizes.shifts, data.columns(), sizes.rank));
    return factors;
}

}  // namespace nmf
