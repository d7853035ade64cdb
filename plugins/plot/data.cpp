#include "data.hpp"

#include <numeric>

namespace plot {
namespace {

Numbers x_for(const Job& job, const Numbers& y) {
    if (!job.has("x")) {
        Numbers steps{{y.shape[0], 1}, std::vector<double>(y.rows())};
        std::iota(steps.values.begin(), steps.values.end(), 0.0);
        return steps;
    }
    Numbers x = Numbers::read_series(job, "x");
    require(x.rows() == y.rows() && (x.columns() == 1 || x.columns() == y.columns()),
            "plot: x needs a number for each row of y, or y's shape, but x has shape ", job.input("x").tensor().shape(),
            " and y ", job.input("y").tensor().shape(),
            x.rows() == y.columns() && y.columns() > 1 ? "; a series is a column, so try y.T" : "");
    return x;
}

}  // namespace

Numbers Numbers::read(const Job& job, const std::string& name) {
    const Value given = job.input(name);
    require(given.kind() != KILN_KIND_TEXTS, "plot: ", name, " must be numbers, not text");
    require(given.kind() != KILN_KIND_CSR, "plot: ", name, " is sparse; give its toarray()");
    require(given.kind() == KILN_KIND_TENSOR, "plot: ", name, " must be an array in memory");
    require(given.tensor().dtype() < kiln::complex64, "plot: ", name, " is complex; give its abs, real or imag");
    return {given.tensor().shape(), given.to_vector<double>()};
}

Numbers Numbers::read_series(const Job& job, const std::string& name) {
    Numbers series = read(job, name);
    require(series.shape.size() <= 2, "plot: ", name,
            " must be a vector, or a matrix with a column for each series, but has shape ", series.shape);
    series.shape.resize(2, 1);
    if (series.columns() == 0) series.shape = {0, 1};
    return series;
}

Points::Points(const Job& job) : y(Numbers::read_series(job, "y")), x(x_for(job, y)) {
    const bool is_x_log = job.input("xlog").as_bool(), is_y_log = job.input("ylog").as_bool();
    std::size_t left_out = 0;
    for (std::size_t row = 0; row < y.rows(); ++row) {
        for (std::size_t column = 0; column < y.columns(); ++column) {
            if (has_place(x.at(row, column), is_x_log) && has_place(y.at(row, column), is_y_log)) continue;
            y.values[row * y.columns() + column] = NAN;
            ++left_out;
        }
    }
    warn_of_left_out(job, left_out, y.values.size(), is_x_log || is_y_log);
    const auto scale_of = [](const Numbers& numbers, bool is_log) {
        Scale scale = Scale::around(Range::of(numbers.values, is_log), is_log);
        scale.is_whole = are_whole(numbers.values);
        return scale;
    };
    x_scale = scale_of(x, is_x_log);
    y_scale = scale_of(y, is_y_log);
}

bool are_whole(std::span<const double> values) {
    return std::ranges::all_of(values, [](double value) { return std::isnan(value) || value == std::floor(value); });
}

void warn_of_left_out(const Job& job, std::size_t left_out, std::size_t all, bool is_log) {
    if (all == 0) job.run.warn("there are no points to draw");
    if (left_out == 0) return;
    job.run.warn(kiln::text("left out ", left_out, " of ", all, " points, for being ",
                            is_log ? "NaN, infinite, or not above 0 on a log scale" : "NaN or infinite"));
}

std::string word_of(const Job& job, const std::string& name) {
    return job.has(name) ? job.input(name).as_string() : "";
}

std::vector<std::string> texts_of(const Value& texts) {
    std::vector<std::string> all(texts.count());
    std::ranges::transform(texts.items(), all.begin(), &Value::as_string);
    return all;
}

std::vector<std::string> labels_for(const Job& job, std::size_t count, const char* things) {
    std::vector<std::string> labels = texts_of(job.input("labels"));
    require(labels.empty() || labels.size() == count, "plot: there are ", labels.size(), " labels for ", count, " ",
            things);
    return labels;
}

Range given_range(const Job& job, const std::string& name, bool is_log) {
    const std::vector<double> ends = Numbers::read(job, name).values;
    require(ends.size() == 2 && has_place(ends[0], is_log) && has_place(ends[1], is_log) && ends[0] < ends[1],
            "plot: ", name, " must be two finite numbers, the lower first",
            is_log ? ", and above 0 on a log scale" : "");
    return {ends[0], ends[1]};
}

}  // namespace plot
