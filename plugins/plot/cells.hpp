#pragma once

#include "canvas.hpp"

namespace plot {

// Stretches a grid of cells over a box of whole pixels. Cells stay sharp, and those that share a pixel are averaged.
void paint_cells(Canvas& canvas, const Box& box, std::size_t rows, std::size_t columns,
                 const std::function<Color(std::size_t row, std::size_t column)>& color_of);

}  // namespace plot
