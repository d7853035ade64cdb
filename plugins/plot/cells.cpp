#include "cells.hpp"

namespace plot {
namespace {

struct CellSpan {
    bool operator==(const CellSpan&) const = default;

    std::size_t first, end;
};

CellSpan cells_under(std::size_t pixel, std::size_t pixels, std::size_t cells) {
    if (cells > pixels) return {pixel * cells / pixels, (pixel + 1) * cells / pixels};
    const std::size_t nearest = (2 * pixel + 1) * cells / (2 * pixels);
    return {nearest, nearest + 1};
}

}  // namespace

void paint_cells(Canvas& canvas, const Box& box, std::size_t rows, std::size_t columns,
                 const std::function<Color(std::size_t row, std::size_t column)>& color_of) {
    const auto mean_of = [&](CellSpan down, CellSpan across) {
        Color mean{};
        float seen = 0;
        for (std::size_t row = down.first; row < down.end; ++row)
            for (std::size_t column = across.first; column < across.end; ++column)
                mean = mean.towards(color_of(row, column), 1 / ++seen);
        return mean;
    };
    const auto width = std::size_t(box.width), height = std::size_t(box.height);
    std::vector<Color> pixels(width);
    CellSpan above{};
    for (std::size_t y = 0; y < height; ++y) {
        const CellSpan down = cells_under(y, height, rows);
        for (std::size_t x = 0; x < width; ++x) {
            if (down != above) pixels[x] = mean_of(down, cells_under(x, width, columns));
            canvas.blend(int(box.left) + int(x), int(box.top) + int(y), pixels[x]);
        }
        above = down;
    }
}

}  // namespace plot
