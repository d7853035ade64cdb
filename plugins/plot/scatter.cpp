#include <set>

#include "figure.hpp"
#include "ops.hpp"

namespace plot {
namespace {

// The colour of each point, and what explains them.
struct Coloring {
    std::vector<Color> colors;
    std::vector<Key> legend;
    std::optional<ColorScale> bar;
};

// If there are too many classes, the rarest share one colour.
Coloring by_text(const std::vector<std::string>& texts) {
    std::map<std::string_view, std::size_t> counts;
    for (const std::string& text : texts) ++counts[text];
    std::vector<std::pair<std::string_view, std::size_t>> classes(counts.begin(), counts.end());
    if (classes.size() > distinct_colors) {
        std::ranges::stable_sort(classes, std::greater(), [](const auto& entry) { return entry.second; });
        classes.resize(distinct_colors / 2);
    }
    Coloring coloring;
    std::map<std::string_view, Color> colors;
    for (const auto& [name, count] : classes)
        coloring.legend.push_back({std::string(name), colors[name] = series_color(coloring.legend.size())});
    if (classes.size() < counts.size())
        coloring.legend.push_back({kiln::text(counts.size() - classes.size(), " others"), missing});
    for (const std::string& text : texts) coloring.colors.push_back(colors.contains(text) ? colors[text] : missing);
    return coloring;
}

// In rising order. There are none unless they are a few whole numbers.
std::vector<double> classes_among(const std::vector<double>& values) {
    std::set<double> classes;
    for (const double value : values) {
        if (std::isnan(value)) continue;
        classes.insert(value);
        if (std::isinf(value) || value != std::floor(value) || classes.size() > distinct_colors) return {};
    }
    return {classes.begin(), classes.end()};
}

Coloring by_number(const Job& job, const std::vector<double>& values) {
    const bool wants_bar = job.has("limits") || job.input("colorlog").as_bool();
    const std::vector<double> classes = wants_bar ? std::vector<double>() : classes_among(values);
    Coloring coloring;
    if (classes.empty()) {
        coloring.bar.emplace(job, values);
        for (const double value : values) coloring.colors.push_back(coloring.bar->of(value));
        return coloring;
    }
    const std::vector<std::string> labels = labels_for(job, classes.size(), "classes");
    for (std::size_t i = 0; i < classes.size(); ++i)
        coloring.legend.push_back({labels.empty() ? number_text(classes[i], 16) : labels[i], series_color(i)});
    for (const double value : values)
        coloring.colors.push_back(
            std::isnan(value) ? missing : series_color(std::ranges::find(classes, value) - classes.begin()));
    return coloring;
}

Coloring coloring_of(const Job& job, const Numbers& y) {
    if (!job.has("color")) {
        Coloring coloring{{}, series_legend(job, y.columns())};
        for (std::size_t i = 0; i < y.values.size(); ++i) coloring.colors.push_back(series_color(i % y.columns()));
        return coloring;
    }
    require(y.columns() == 1, "plot: with color, y must be a vector, but has shape ", y.shape);
    const Value given = job.input("color");
    Coloring coloring =
        given.kind() == KILN_KIND_TEXTS ? by_text(texts_of(given)) : by_number(job, Numbers::read(job, "color").values);
    require(coloring.colors.size() == y.rows(), "plot: color has ", coloring.colors.size(), " values for ", y.rows(),
            " points");
    require(!job.has("labels") || (given.kind() != KILN_KIND_TEXTS && !coloring.bar),
            "plot: labels name series or numbered classes, and color gives neither");
    return coloring;
}

}  // namespace

Value scatter(const Job& job) {
    const Points points(job);
    const Coloring coloring = coloring_of(job, points.y);
    Figure figure(job, {points.x_scale, points.y_scale, coloring.legend, coloring.bar});

    // The more dots, the smaller and fainter, so that their density shows.
    const std::size_t count = points.y.values.size();
    const double crowding = std::clamp(std::log10(double(count) / 500) / 3, 0.0, 1.0);
    const double width = figure.zoom * 8 * std::pow(0.2, crowding), opacity = 0.9 - 0.55 * crowding;
    // A prime stride mixes the order, so that the last class of a sorted table does not bury the others.
    constexpr std::size_t stride = 2'147'483'647;
    for (std::size_t turn = 0; turn < count; ++turn) {
        const std::size_t i = turn * stride % count;
        if (std::isnan(points.y.values[i])) continue;
        const double x = points.x.at(i / points.y.columns(), i % points.y.columns());
        figure.canvas.dot(figure.place(x, points.y.values[i]), {coloring.colors[i], width, opacity});
    }
    return figure.finish();
}

}  // namespace plot
