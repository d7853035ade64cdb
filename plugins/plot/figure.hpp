#pragma once

// What surrounds the data: the title, the axes, and a legend or a colour bar.

#include "canvas.hpp"

namespace plot {

struct Surround {
    // Both or neither.
    std::optional<Scale> x = {}, y = {};
    std::vector<Key> legend = {};
    std::optional<ColorScale> color_bar = {};
    // For when the inputs give none.
    std::string ylabel = {};
};

class Figure {
public:
    // Lays itself out, and draws the grid. The data goes on top, inside `area`.
    Figure(const Job& job, Surround surround);

    Point place(Wide x, Wide y) const {
        return {area.left + surround_.x->fraction(x) * area.width,
                area.bottom() - surround_.y->fraction(y) * area.height};
    }
    // For a figure without axes. Unless a height was asked for, the figure gets shorter too.
    void shrink_area(double width, double height);
    // Draws the surround, and gives the op's result.
    Value finish();

private:
    const Job& job_;
    Surround surround_;
    int width_, height_;

public:
    // A large figure has larger letters and lines, by this factor.
    const double zoom;
    const double em;
    Canvas canvas;
    Box area{};

private:
    void lay_out();
    void choose_x_ticks();
    double widest_label(const Ticks& ticks);
    double key_width();
    Lettering small(double anchor) const;

    void draw_grid();
    void draw_outline(const Box& box);
    void draw_x_ticks();
    // `side` is -1 for the left of the box, and 1 for its right.
    void draw_upright_ticks(const Scale& scale, const Ticks& ticks, const Box& box, int side);
    void draw_labels();
    void draw_legend();
    void draw_color_bar();

    Ticks x_ticks_, y_ticks_, bar_ticks_;
    // How far the ticks' labels reach below the area, and to its left.
    double x_ticks_depth_ = 0, y_ticks_depth_ = 0;
    bool are_x_ticks_upright_ = false;
};

}  // namespace plot
