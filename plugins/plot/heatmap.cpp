#include "cells.hpp"
#include "figure.hpp"
#include "ops.hpp"

namespace plot {
namespace {

// Within what float32's rounding does to a long ramp.
bool rise_evenly(const std::vector<double>& values) {
    const Wide step = (Wide(values.back()) - values[0]) / Wide(values.size() - 1);
    for (std::size_t i = 0; i < values.size(); ++i)
        if (!(std::abs(values[0] + Wide(i) * step - values[i]) < step / 20)) return false;
    return true;
}

// The axis along `count` cells. Unless they are at evenly rising numbers, they are counted or named.
Scale cell_scale(const Job& job, const std::string& name, std::size_t count, bool is_upright) {
    Scale scale{-0.5L, Wide(count) - 0.5L, false, true};
    if (is_upright) std::swap(scale.start, scale.end);
    if (!job.has(name)) return scale;
    const bool is_text = job.input(name).kind() == KILN_KIND_TEXTS;
    const std::vector<double> values = is_text ? std::vector<double>() : Numbers::read(job, name).values;
    if (is_text) scale.names = texts_of(job.input(name));
    const std::size_t given = is_text ? scale.names.size() : values.size();
    require(given == count, "plot: ", name, " has ", given, " values, but z has ", count,
            is_upright ? " rows" : " columns");
    if (values.size() > 1 && rise_evenly(values)) {
        const Wide half = (Wide(values.back()) - values[0]) / Wide(count - 1) / 2;
        return {values[0] - half, values.back() + half, false, are_whole(values)};
    }
    for (const double value : values)
        scale.names.push_back(std::isfinite(value) ? number_text(value, 6) : kiln::text(value));
    return scale;
}

// Writes each number in its cell, if they all fit.
void write_numbers(Figure& figure, const Numbers& z, const ColorScale& colors, bool rises) {
    const Box& area = figure.area;
    const double width = area.width / double(z.columns()), height = area.height / double(z.rows());
    Lettering style{.size = std::round(0.85 * figure.em), .anchor = 0.5};
    if (width < 2.5 * figure.em || height < 1.5 * figure.em) return;
    // Enough to tell the cells apart.
    const auto [low, high] = Range::of(z.values, false).opened(false);
    const int digits = 3 + int(std::max(0.0L, std::log10(std::max(-low, high) / (high - low))));
    std::vector<std::string> texts;
    for (const double value : z.values) {
        texts.push_back(std::isfinite(value) ? number_text(value, digits) : "");
        if (figure.canvas.width_of(texts.back(), style) > width - 4) return;
    }
    for (std::size_t i = 0; i < texts.size(); ++i) {
        const std::size_t row = i / z.columns(), column = i % z.columns();
        const double depth = (double(row) + 0.5) * height;
        style.color = colors.of(z.values[i]).is_dark() ? paper : ink;
        figure.canvas.write(
            texts[i], {area.left + (double(column) + 0.5) * width, rises ? area.bottom() - depth : area.top + depth},
            style);
    }
}

}  // namespace

Value heatmap(const Job& job) {
    const Numbers z = Numbers::read(job, "z");
    require(z.shape.size() == 2 && !z.values.empty(), "plot: z must be a matrix with something in it, but has shape ",
            z.shape);
    const ColorScale colors(job, z.values);
    const Scale up = cell_scale(job, "y", z.rows(), true);
    const bool rises = up.start < up.end;
    Figure figure(job, {.x = cell_scale(job, "x", z.columns(), false), .y = up, .color_bar = colors});
    paint_cells(figure.canvas, figure.area, z.rows(), z.columns(), [&](std::size_t row, std::size_t column) {
        return colors.of(z.at(rises ? z.rows() - 1 - row : row, column));
    });
    write_numbers(figure, z, colors, rises);
    return figure.finish();
}

}  // namespace plot
