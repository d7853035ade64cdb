#include "figure.hpp"
#include "ops.hpp"

namespace plot {
namespace {

// They are evenly spaced on their scale.
struct Bins {
    Wide edge(std::size_t position) const { return scale.value_at(Wide(position) / count); }
    // As in NumPy, a bin holds its lower edge, and the last holds both. The nudge keeps 0.3 from counting as 0.2999...
    std::size_t position_of(double value) const {
        return std::min(std::size_t(std::max(0.0, scale.fraction(value) * double(count) + 1e-9)), count - 1);
    }

    Scale scale;
    std::size_t count;
};

Bins bins_for(const Job& job, const Numbers& x, bool is_log) {
    const Range found = job.has("range") ? given_range(job, "range", is_log) : Range::of(x.values, is_log);
    const auto [low, high] = found.opened(is_log);
    if (job.has("bins")) return {{low, high, is_log}, std::size_t(job.input("bins").as_int())};
    const auto wanted = std::size_t(std::clamp(3 * std::cbrt(double(x.rows())), 8.0, 150.0));
    if (is_log || job.has("range")) return {{low, high, is_log}, wanted};
    if (found.low == found.high) return {{low, high, false, are_whole(x.values)}, 9};

    // Whole numbers get bins of a whole width, or some bins would hold more of them than their neighbours.
    const bool is_whole = are_whole(x.values) && std::max(-low, high) < 1e15L;
    if (is_whole && high - low < std::max<Wide>(30, wanted))
        return {{low - 0.5L, high + 0.5L, false, true}, std::size_t(high - low) + 1};
    const Wide step = round_step((high - low) / wanted);
    const Wide first = std::floor(low / step), last = is_whole ? std::floor(high / step) + 1 : std::ceil(high / step);
    return {{first * step, last * step}, std::size_t(last - first)};
}

// The counts of each series follow those of the one before.
std::vector<double> counts_in(const Job& job, const Bins& bins, const Numbers& x) {
    require(bins.count * x.columns() <= 100'000, "plot: ", x.columns(), " series of ", bins.count,
            " bins are too many to draw; to count all of x as one series, give its ravel()");
    const bool has_range = job.has("range");
    std::vector<double> counts(bins.count * x.columns());
    std::size_t left_out = 0;
    for (std::size_t i = 0; i < x.values.size(); ++i) {
        const double value = x.values[i];
        if (!has_place(value, bins.scale.is_log))
            ++left_out;
        else if (!has_range || (value >= bins.scale.start && value <= bins.scale.end))
            ++counts[i % x.columns() * bins.count + bins.position_of(value)];
    }
    warn_of_left_out(job, left_out, x.values.size(), bins.scale.is_log);
    return counts;
}

// One series is solid bars. Several are outlined and see-through, so that none hides another.
void draw_bars(Figure& figure, const Bins& bins, std::span<const double> counts, Wide base, const Color& color,
               bool is_alone) {
    const double floor = figure.area.bottom();
    const double gap = is_alone && figure.area.width > 6.0 * double(bins.count) ? 1 : 0;
    std::vector<Point> outline;
    for (std::size_t bin = 0; bin < bins.count; ++bin) {
        const Point corner = figure.place(bins.edge(bin), std::max<Wide>(counts[bin], base));
        const double left = std::round(corner.x), right = std::round(figure.place(bins.edge(bin + 1), base).x);
        const double top = counts[bin] == 0 ? floor : std::min(std::round(corner.y), floor - 1);
        figure.canvas.fill({left, top, std::max(1.0, right - left - gap), floor - top}, color, is_alone ? 1 : 0.25);
        outline.insert(outline.end(), {{left, top}, {right, top}});
    }
    if (is_alone) return;
    outline.insert(outline.begin(), {outline[0].x, floor});
    outline.push_back({outline.back().x, floor});
    figure.canvas.stroke(outline, {color, 2 * figure.zoom});
}

}  // namespace

Value histogram(const Job& job) {
    const Numbers x = Numbers::read_series(job, "x");
    const Bins bins = bins_for(job, x, job.input("xlog").as_bool());
    const std::vector<double> counts = counts_in(job, bins, x);

    Scale across = Scale::around({bins.scale.start, bins.scale.end}, bins.scale.is_log);
    across.is_whole = bins.scale.is_whole;
    const bool is_log = job.input("ylog").as_bool();
    Scale up{is_log ? 0.5L : 0, std::max(1.0, std::ranges::max(counts)), is_log, true};
    up.end = up.value_at(1.05L);
    Figure figure(job, {.x = across, .y = up, .legend = series_legend(job, x.columns()), .ylabel = "count"});
    for (std::size_t series = 0; series < x.columns(); ++series)
        draw_bars(figure, bins, std::span(counts).subspan(series * bins.count, bins.count), up.start,
                  series_color(series), x.columns() == 1);
    return figure.finish();
}

}  // namespace plot
