// Nearest neighbours: which bounds to try, and in what batches. search.kiln has the method.

#include <bit>
#include <cmath>
#include <span>

#include "ops.hpp"

namespace neighbors {
namespace {

constexpr const char* search_file = "search.kiln";
// Fewer do not repay preparing the points for products.
constexpr std::int64_t least_queries = 8;

// One way to choose a query's groups.
struct Screen {
    // Of the products that give the bounds; empty for exact bounds.
    std::string dtype;
    std::int64_t groups;
};

class Search {
public:
    Search(const Job& job, const Tensor& points, const Metric& metric, std::int64_t k)
        : job_(job), points_(points), metric_(metric), k_(k) {
        // Choosing among more groups costs as much as measuring the members of larger ones saves.
        const std::int64_t enough = k + k / 4 + 8, count = length_of(points);
        const double balanced = std::sqrt(2 * double(count) / double(enough * width_of(points)));
        size_ = std::clamp<std::int64_t>(std::bit_ceil(std::uint64_t(balanced)), 4, 1024);
        if (4 * k * size_ > count) size_ = 1;
        groups_ = divide_up(count, size_);

        // A query that one screen leaves in doubt goes to the next, which is finer and takes more groups.
        std::vector<std::string> dtypes{job.dtype, "float64"};
        if (job.run.is_on_gpu()) dtypes.insert(dtypes.begin(), "float16");
        std::int64_t groups = enough;
        for (const std::string& dtype : dtypes) {
            if (metric.comes_from_products() && suits_products(points) && 4 * groups <= groups_)
                screens_.push_back({dtype, groups});
            groups *= 4;
        }
        screens_.push_back({"", k});
    }

    Neighbours in_batches(const Tensor& queries) {
        // The bounds, and the members of the chosen groups, are the largest arrays.
        const std::int64_t workspace = job_.run.is_on_gpu() ? 1 << 26 : 1 << 23, count = length_of(queries);
        const std::int64_t per_query = std::max(groups_, 8 * screens_.front().groups * size_);
        const std::int64_t batches = divide_up(count, std::clamp<std::int64_t>(workspace / per_query, 8, 1 << 16));
        const std::int64_t step = 8 * divide_up(count, 8 * batches);
        std::vector<Value> indices, distances;
        for (std::int64_t first = 0; first < count; first += step) {
            const std::int64_t last = std::min(first + step, count);
            progress_ = {double(first) / double(count), double(last) / double(count)};
            const Neighbours found = by_screen(queries.rows(first, last), 0);
            indices.push_back(found.indices);
            distances.push_back(found.distances);
        }
        return {joined(indices), joined(distances)};
    }

private:
    Neighbours by_screen(const Tensor& queries, std::size_t number) {
        const Screen& screen = length_of(queries) < least_queries ? screens_.back() : screens_.at(number);
        const auto [indices, distances, is_doubtful] = job_(search_file, "nearest", points_, queries, metric_.function,
                                                            k_, bounds(queries, screen), size_, screen.groups)
                                                           .unpack<3>();
        if (screen.dtype.empty() || job_(search_file, "count", is_doubtful).as_int() == 0) return {indices, distances};
        const auto [rows, doubtful] = job_(search_file, "doubtful_queries", queries, is_doubtful).unpack<2>();
        progress_.first = progress_.second;
        const Neighbours again = by_screen(doubtful.tensor(), number + 1);
        return {job_("rows.kiln", "mended", indices, rows, again.indices),
                job_("rows.kiln", "mended", distances, rows, again.distances)};
    }

    Tensor bounds(const Tensor& queries, const Screen& screen) const {
        const Tensor all = job_.blank(groups_, length_of(queries));
        const Value aim =
            screen.dtype.empty() ? Value() : job_(search_file, "aim", queries, metric_.name, screen.dtype);
        // The kernel in plugin.yaml stores no products.
        const bool has_kernel = screen.dtype == "float16" && job_.dtype == "float32" && width_of(points_) <= 512;
        const std::int64_t per_point = std::max(length_of(queries) / (has_kernel ? 16 : 1), width_of(points_));
        const std::int64_t step = 8 * divide_up(job_.block_elements(), 8 * size_ * per_point);
        for (std::int64_t first = 0; first < groups_; first += step) {
            const std::int64_t last = std::min(first + step, groups_);
            const Tensor block = points_.rows(first * size_, std::min(last * size_, length_of(points_)));
            if (aim.is_none())
                job_.write(all.rows(first, last), search_file, "exact_bounds",
                           {block, queries, metric_.function, size_});
            else
                job_.write(all.rows(first, last), search_file, "product_bounds",
                           {block, aim, queries, metric_.name, size_, screen.dtype});
            job_.run.progress(std::lerp(progress_.first, progress_.second, double(last) / double(groups_)));
        }
        return all;
    }

    // By halves, since a formula takes only so many arguments.
    Value joined(std::span<const Value> parts) const {
        if (parts.size() == 1) return parts[0];
        const std::size_t half = parts.size() / 2;
        return job_(search_file, "joined", joined(parts.first(half)), joined(parts.subspan(half)));
    }

    const Job& job_;
    Tensor points_;
    Metric metric_;
    // The points are cut into `groups_` of `size_` each.
    std::int64_t k_, size_, groups_;
    std::vector<Screen> screens_;
    std::pair<double, double> progress_;
};

}  // namespace

Neighbours search(const Job& job, const Tensor& points, const Tensor& queries, const Metric& metric, std::int64_t k) {
    if (length_of(queries) == 0) return {job.array(std::vector<std::int64_t>(), {0, k}), job.blank(0, k)};
    if (metric.name == "euclidean") {
        const Neighbours found = search(job, points, queries, job.metric("sqeuclidean"), k);
        return {found.indices, job(search_file, "root", found.distances)};
    }
    Neighbours found = Search(job, points, metric, k).in_batches(queries);
    if (const std::int64_t at = metric.name.empty() ? job(search_file, "first_nan", found.distances).as_int() : -1;
        at >= 0)
        job.require(false, "the metric gave NaN for query ", at / k, " and row ",
                    job("rows.kiln", "element", found.indices, at / k, at % k).as_int(), " of x");
    return found;
}

Value knn(Job& job) {
    const Value given = job.input("queries");
    job.choose_dtype({job.input("x"), given});
    const Tensor x = job.points();
    const std::int64_t k = job.input("k").as_int();
    job.require(k <= length_of(x) - given.is_none(), "k is ", k, ", but x has shape ", x.shape(),
                given.is_none() ? ", and a row is not its own neighbour" : "");
    const Tensor queries = given.is_none() ? x : job.rows_like(given, "queries", x, "x");
    auto [indices, distances] = search(job, x, queries, job.metric(), k + given.is_none());
    if (given.is_none()) {
        const Value others = job(search_file, "others", indices, distances);
        indices = others[0];
        distances = others[1];
    }
    if (is_vector(given))
        for (Value* found : {&indices, &distances}) *found = job("rows.kiln", "only_row", *found);
    return kiln::record({{"indices", indices}, {"distances", distances}});
}

}  // namespace neighbors
