#include "figure.hpp"
#include "ops.hpp"

namespace plot {
namespace {

using Path = std::vector<Point>;

// Of the points that follow each other in one column of pixels, only the ends and the extremes can be seen.
Path thinned(const Path& path) {
    Path kept;
    for (auto first = path.begin(); first != path.end();) {
        const auto end = std::find_if(first, path.end(), [&](Point point) { return int(point.x) != int(first->x); });
        const auto [top, bottom] = std::ranges::minmax_element(first, end, {}, &Point::y);
        for (auto point = first; point != end; ++point)
            if (point == first || point == top || point == bottom || point + 1 == end) kept.push_back(*point);
        first = end;
    }
    return kept;
}

// An unbroken part of a series.
struct Stretch {
    std::size_t series;
    Path path;
};

std::vector<Stretch> stretches_of(const Points& points, const Figure& figure) {
    std::vector<Stretch> stretches;
    Path path;
    for (std::size_t series = 0; series < points.y.columns(); ++series) {
        for (std::size_t row = 0; row <= points.y.rows(); ++row) {
            if (row < points.y.rows() && !std::isnan(points.y.at(row, series))) {
                path.push_back(figure.place(points.x.at(row, series), points.y.at(row, series)));
            } else if (!path.empty()) {
                stretches.push_back({series, thinned(path)});
                path.clear();
            }
        }
    }
    return stretches;
}

// Whether smooth lines would take more than a moment. By then they would only hide each other.
bool is_tangle(const std::vector<Stretch>& stretches) {
    constexpr double pixels_per_corner = 20, most_pixels = 2e6;
    double pixels = 0;
    for (const auto& [series, path] : stretches)
        for (std::size_t i = 1; i < path.size(); ++i) pixels += pixels_per_corner + std::abs(path[i].y - path[i - 1].y);
    return pixels > most_pixels;
}

}  // namespace

Value line(const Job& job) {
    const Points points(job);
    Figure figure(job, {points.x_scale, points.y_scale, series_legend(job, points.y.columns())});
    const std::vector<Stretch> stretches = stretches_of(points, figure);
    const bool needs_hairlines = is_tangle(stretches), is_crowd = points.y.columns() > distinct_colors / 2;
    for (const auto& [series, path] : stretches) {
        const Pen pen{series_color(series), figure.zoom * (is_crowd ? 1.1 : 2), is_crowd ? 0.8 : 1};
        if (path.size() == 1) {
            figure.canvas.dot(path[0], {pen.color, (stretches.size() > 1000 ? 1 : 3) * pen.width});
        } else if (needs_hairlines) {
            for (std::size_t i = 1; i < path.size(); ++i) figure.canvas.hairline(path[i - 1], path[i], pen.color);
        } else {
            figure.canvas.stroke(path, pen);
        }
    }
    return figure.finish();
}

}  // namespace plot
