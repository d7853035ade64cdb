#include "ops.hpp"

namespace neighbors {

Value distances(Job& job) {
    job.choose_dtype({job.input("x"), job.input("y")});
    const Tensor x = job.has("y") ? job.rows(job.input("x"), "x") : job.points();
    const Tensor y = job.has("y") ? job.rows_like(job.input("y"), "y", x, "x") : x;
    const Metric metric = job.metric();
    const Tensor found = job.blank(length_of(x), length_of(y));
    const bool by_products = metric.comes_from_products() && suits_products(x);
    if (found.size() == 0) return kiln::record({{"distances", found}});
    const Value prepared = by_products
                               ? job("distances.kiln", metric.name == "cosine" ? "prepare_directions" : "prepare", y)
                               : job("rows.kiln", "as_columns", y);
    // Each block reads all of y, which enough rows repay.
    const std::int64_t least_rows = job.run.is_on_gpu() ? 512 : 128;
    const std::int64_t step = std::max(job.block_elements() / length_of(y), least_rows);
    for (std::int64_t first = 0; first < length_of(x); first += step) {
        const std::int64_t last = std::min(first + step, length_of(x));
        if (by_products)
            job.write(found.rows(first, last), "distances.kiln", metric.name, {x.rows(first, last), y, prepared});
        else
            job.write(found.rows(first, last), "distances.kiln", "by_formula",
                      {x.rows(first, last), prepared, metric.function});
        job.run.progress(double(last) / double(length_of(x)));
    }
    return kiln::record({{"distances", found}});
}

}  // namespace neighbors
