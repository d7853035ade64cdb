#include "cells.hpp"
#include "figure.hpp"
#include "ops.hpp"

namespace plot {
namespace {

constexpr std::size_t most_pictures = 1024;

struct Pictures {
    explicit Pictures(const Job& job) {
        auto [shape, numbers] = Numbers::read(job, "images");
        const kiln::Shape given = shape;
        if (shape.size() == 2 || (shape.size() == 3 && shape[2] != 3)) shape.push_back(1);
        if (shape.size() == 3) shape.insert(shape.begin(), 1);
        require(shape.size() == 4 && (shape[3] == 1 || shape[3] == 3) && !numbers.empty(),
                "plot: images must be count x height x width, with a last axis of 3 for RGB, or one such picture, but "
                "has shape ",
                given);
        count = shape[0], height = shape[1], width = shape[2], channels = shape[3];
        values = std::move(numbers);
    }

    std::span<const double> operator[](std::size_t position) const {
        const std::size_t size = height * width * channels;
        return std::span(values).subspan(position * size, size);
    }

    std::size_t count, height, width, channels;
    std::vector<double> values;
};

struct Grid {
    // With tiles as large as the area allows.
    Grid(const Figure& figure, const Pictures& pictures, std::size_t count, std::size_t columns, double caption)
        : columns(columns), rows((count + columns - 1) / columns) {
        const double across = figure.area.width / double(columns), down = figure.area.height / double(rows);
        gap = std::round(std::clamp(std::min(across, down) / 14, 1.0, 0.8 * figure.em));
        magnification = std::min(((figure.area.width + gap) / double(columns) - gap) / double(pictures.width),
                                 ((figure.area.height + gap) / double(rows) - gap - caption) / double(pictures.height));
        // A whole factor keeps a small picture's pixels all one size.
        const double factor = magnification >= 4 ? std::floor(magnification) : magnification;
        tile_width = std::max(1.0, std::floor(factor * double(pictures.width)));
        tile_height = std::max(1.0, std::floor(factor * double(pictures.height)));
        step = {tile_width + gap, tile_height + caption + gap};
    }

    // A full last row is worth slightly smaller tiles.
    double merit(std::size_t count) const { return magnification * (rows * columns == count ? 1.15 : 1); }

    std::size_t columns, rows;
    double gap, magnification, tile_width, tile_height;
    Point step;
};

Grid grid_for(const Job& job, const Figure& figure, const Pictures& pictures, std::size_t count, double caption) {
    if (job.has("columns"))
        return {figure, pictures, count, std::min(count, std::size_t(job.input("columns").as_int())), caption};
    Grid best(figure, pictures, count, count, caption);
    for (std::size_t columns = count - 1; columns > 0; --columns)
        if (const Grid other(figure, pictures, count, columns, caption); other.merit(count) > best.merit(count))
            best = other;
    return best;
}

// From black to full brightness.
Scale rgb_levels(const Job& job, const Pictures& pictures) {
    const bool is_bytes = job.input("images").tensor().dtype() == kiln::uint8;
    const auto [low, high] = job.has("limits")
                                 ? given_range(job, "limits", false)
                                 : Range{0, is_bytes || Range::of(pictures.values, false).high > 2 ? 255.0L : 1.0L};
    return {low, high};
}

Color rgb_color(const Scale& levels, std::span<const double> pixel) {
    if (std::ranges::any_of(pixel, [](double value) { return std::isnan(value); })) return missing;
    const auto level = [&](double value) { return float(255 * std::clamp(levels.fraction(value), 0.0, 1.0)); };
    return {level(pixel[0]), level(pixel[1]), level(pixel[2])};
}

}  // namespace

Value images(const Job& job) {
    const Pictures pictures(job);
    const std::vector<std::string> captions = labels_for(job, pictures.count, "pictures");
    const std::size_t count = std::min(pictures.count, most_pictures);
    if (count < pictures.count) job.run.warn(kiln::text("drew the first ", count, " of ", pictures.count, " pictures"));

    const bool is_rgb = pictures.channels == 3;
    const Scale levels = is_rgb ? rgb_levels(job, pictures) : Scale();
    std::optional<ColorScale> shared;
    if (!is_rgb && !job.input("separate").as_bool()) shared.emplace(job, pictures.values);
    Figure figure(job, {.color_bar = shared});
    const double caption = captions.empty() ? 0 : std::round(1.7 * figure.em);
    const Grid grid = grid_for(job, figure, pictures, count, caption);
    const double width = double(grid.columns) * grid.step.x - grid.gap;
    const double height = double(grid.rows) * grid.step.y - grid.gap;
    require(width <= figure.area.width && height <= figure.area.height, "plot: ", grid.rows, " rows of ", grid.columns,
            " pictures do not fit; raise width and height");
    figure.shrink_area(width, height);

    for (std::size_t i = 0; i < count; ++i) {
        const std::size_t grid_row = i / grid.columns, grid_column = i % grid.columns;
        const Box tile{figure.area.left + double(grid_column) * grid.step.x,
                       figure.area.top + double(grid_row) * grid.step.y, grid.tile_width, grid.tile_height};
        const std::span<const double> values = pictures[i];
        const ColorScale colors = shared ? *shared : ColorScale(job, values);
        paint_cells(figure.canvas, tile, pictures.height, pictures.width, [&](std::size_t row, std::size_t column) {
            const std::size_t pixel = row * pictures.width + column;
            return is_rgb ? rgb_color(levels, values.subspan(3 * pixel, 3)) : colors.of(values[pixel]);
        });
        if (!captions.empty())
            figure.canvas.write(captions[i], {tile.centre().x, tile.bottom() + caption / 2 + 1},
                                {figure.em, 0.5, grid.step.x});
    }
    return figure.finish();
}

}  // namespace plot
