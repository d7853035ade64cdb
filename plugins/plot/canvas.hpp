#pragma once

// Shapes and text on a white picture. Places are in pixels, from its top left corner.

#include <cairo.h>

#include "colors.hpp"

namespace plot {

struct Point {
    double x, y;
};

struct Box {
    double right() const { return left + width; }
    double bottom() const { return top + height; }
    Point centre() const { return {left + width / 2, top + height / 2}; }

    double left, top, width, height;
};

struct Pen {
    Color color;
    // Of a line, or across a dot.
    double width = 1;
    double opacity = 1;
};

struct Lettering {
    double size;
    // The share of the text that lies before its place: 0.5 centres it.
    double anchor = 0;
    // Longer text ends in an ellipsis.
    double most_width = INFINITY;
    Color color = ink;
    bool is_bold = false;
    bool reads_upwards = false;
};

class Canvas {
public:
    Canvas(int width, int height);

    void fill(const Box& box, const Color& color, double opacity = 1);
    void stroke(std::span<const Point> path, const Pen& pen);
    // Any bytes will do for text. `place` is level with the middle of its capitals.
    void write(const std::string& text, Point place, const Lettering& style);
    double width_of(const std::string& text, const Lettering& style);
    // Whether something was written that the font cannot show.
    bool lacks_letters() const { return lacks_letters_; }

    // These three write the pixels themselves, as Cairo takes too long over a million shapes.
    void dot(Point centre, const Pen& pen);
    void hairline(Point from, Point to, const Color& color);
    void blend(int x, int y, const Color& color, float opacity = 1);

    // The first rows, as red, green and blue.
    std::vector<std::uint8_t> rgb(int rows) const;

private:
    // Sets the font, and gives valid UTF-8 that fits.
    std::string fitted(const std::string& text, const Lettering& style);
    double advance(const std::string& valid_text);
    void use(const Color& color, double opacity);

    int width_, height_;
    std::vector<std::uint32_t> pixels_;
    std::unique_ptr<cairo_t, void (*)(cairo_t*)> cairo_{nullptr, cairo_destroy};
    bool lacks_letters_ = false;
};

}  // namespace plot
