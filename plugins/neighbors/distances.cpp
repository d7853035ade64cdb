#include "ops.hpp"

namespace neighbors {

Value distances(Job& job) {
    job.choose_dtype({job.input("x"), job.input("y")});
    const Tensor x = job.has("y") ? job.rows(job.input("x"), "x") : job.points();
    const Tensor y = job.has("y") ? job.rows_like(job.input("y"), "y", x, "x") : x;
    const Metric metric = job.metric();
    const Tensor found = job.blank(length_of(x), length_of(y));
    const bool by_products = metric.comes_from_products() && suits_products(x);
    const Value columns = by_products ? Value() : job("rows.kiln", "as_columns", y);
    // Each block prepares y again, which enough rows repay.
    const std::int64_t step =
        std::max<std::int64_t>(job.block_elements() / std::max<std::int64_t>(length_of(y), 1), 512);
    for (std::int64_t first = 0; found.size() > 0 && first < length_of(x); first += step) {
        const std::int64_t last = std::min(first + step, length_of(x));
        if (by_products)
            job.write(found.rows(first, last), "distances.kiln", metric.name, {x.rows(first, last), y});
        else
            job.write(found.rows(first, last), "distances.kiln", "by_formula",
                      {x.rows(first, last), columns, metric.function});
        job.run.progress(double(last) / double(length_of(x)));
    }
    return kiln::record({{"distances", found}});
}

}  // namespace neighbors
