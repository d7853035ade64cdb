#include "canvas.hpp"

#include <bit>
#include <numbers>

namespace plot {
namespace {

constexpr std::size_t most_letters = 400;

std::uint32_t packed(const Color& color) {
    const auto level = [](float channel) { return std::uint32_t(2 * channel + 1) / 2; };
    return level(color.red) << 16 | level(color.green) << 8 | level(color.blue);
}

// The bytes in the first letter, or 0 if Cairo would refuse it and then draw nothing more.
std::size_t letter_length(std::string_view text) {
    const auto lead = std::uint8_t(text[0]);
    const auto length = std::size_t(std::countl_one(lead));
    if (length == 0) return 1;
    if (length == 1 || length > 4 || length > text.size()) return 0;
    std::uint32_t code = lead & (0x7fu >> length);
    for (const char next : text.substr(1, length - 1)) {
        if ((next & 0xc0) != 0x80) return 0;
        code = code << 6 | (next & 0x3f);
    }
    constexpr std::uint32_t least[] = {0x80, 0x800, 0x10000};
    const bool is_reserved =
        (code >= 0xd800 && code <= 0xdfff) || (code >= 0xfdd0 && code <= 0xfdef) || (code & 0xfffe) == 0xfffe;
    return code < least[length - 2] || code > 0x10ffff || is_reserved ? 0 : length;
}

std::vector<std::string_view> letters_of(std::string_view text) {
    std::vector<std::string_view> letters;
    while (!text.empty() && letters.size() < most_letters) {
        const std::size_t length = letter_length(text);
        const bool is_control = std::uint8_t(text[0]) < ' ' || text[0] == 0x7f;
        letters.push_back(length == 0 ? "\ufffd" : is_control ? " " : text.substr(0, length));
        text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    return letters;
}

}  // namespace

Canvas::Canvas(int width, int height)
    : width_(width), height_(height), pixels_(std::size_t(width) * height, packed(paper)) {
    cairo_surface_t* surface = cairo_image_surface_create_for_data(reinterpret_cast<unsigned char*>(pixels_.data()),
                                                                   CAIRO_FORMAT_RGB24, width, height, 4 * width);
    cairo_.reset(cairo_create(surface));
    cairo_surface_destroy(surface);
    cairo_set_line_join(cairo_.get(), CAIRO_LINE_JOIN_ROUND);
    cairo_set_line_cap(cairo_.get(), CAIRO_LINE_CAP_ROUND);

    // Whatever the desktop prefers, a file must have no coloured fringes.
    cairo_font_options_t* options = cairo_font_options_create();
    cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
    cairo_font_options_set_hint_style(options, CAIRO_HINT_STYLE_SLIGHT);
    cairo_set_font_options(cairo_.get(), options);
    cairo_font_options_destroy(options);
}

void Canvas::use(const Color& color, double opacity) {
    cairo_set_source_rgba(cairo_.get(), color.red / 255.0, color.green / 255.0, color.blue / 255.0, opacity);
}

void Canvas::fill(const Box& box, const Color& color, double opacity) {
    use(color, opacity);
    cairo_rectangle(cairo_.get(), box.left, box.top, box.width, box.height);
    cairo_fill(cairo_.get());
}

void Canvas::stroke(std::span<const Point> path, const Pen& pen) {
    // Cairo's time grows with a path's crossings, so a long one goes in pieces.
    constexpr std::size_t piece = 128;
    use(pen.color, pen.opacity);
    cairo_set_line_width(cairo_.get(), pen.width);
    for (std::size_t first = 0; first + 1 < path.size(); first += piece) {
        for (const Point& point : path.subspan(first, std::min(piece + 1, path.size() - first)))
            cairo_line_to(cairo_.get(), point.x, point.y);
        cairo_stroke(cairo_.get());
    }
}

double Canvas::advance(const std::string& valid_text) {
    cairo_text_extents_t extents;
    cairo_text_extents(cairo_.get(), valid_text.c_str(), &extents);
    return extents.x_advance;
}

std::string Canvas::fitted(const std::string& text, const Lettering& style) {
    cairo_select_font_face(cairo_.get(), "DejaVu Sans", CAIRO_FONT_SLANT_NORMAL,
                           style.is_bold ? CAIRO_FONT_WEIGHT_BOLD : CAIRO_FONT_WEIGHT_NORMAL);
    cairo_set_font_size(cairo_.get(), style.size);
    std::string valid, shortened;
    for (const std::string_view letter : letters_of(text)) {
        if (advance(valid + "…") <= style.most_width) shortened = valid + "…";
        valid += letter;
        if (advance(valid) > style.most_width) return shortened;
    }
    return valid;
}

double Canvas::width_of(const std::string& text, const Lettering& style) { return advance(fitted(text, style)); }

void Canvas::write(const std::string& text, Point place, const Lettering& style) {
    const std::string shown = fitted(text, style);
    const Point start{std::round(-style.anchor * advance(shown)), std::round(0.36 * style.size)};
    cairo_glyph_t* glyphs = nullptr;
    int count = 0;
    cairo_scaled_font_text_to_glyphs(cairo_get_scaled_font(cairo_.get()), start.x, start.y, shown.c_str(), -1, &glyphs,
                                     &count, nullptr, nullptr, nullptr);
    lacks_letters_ |= std::any_of(glyphs, glyphs + count, [](const cairo_glyph_t& glyph) { return glyph.index == 0; });
    use(style.color, 1);
    cairo_translate(cairo_.get(), std::round(place.x), std::round(place.y));
    if (style.reads_upwards) cairo_rotate(cairo_.get(), -std::numbers::pi / 2);
    cairo_show_glyphs(cairo_.get(), glyphs, count);
    cairo_identity_matrix(cairo_.get());
    cairo_glyph_free(glyphs);
}

void Canvas::blend(int x, int y, const Color& color, float opacity) {
    if (x < 0 || x >= width_ || y < 0 || y >= height_) return;
    std::uint32_t& pixel = pixels_[std::size_t(y) * width_ + x];
    pixel = packed(Color::of(pixel & 0xffffff).towards(color, opacity));
}

void Canvas::dot(Point centre, const Pen& pen) {
    const double reach = pen.width / 2 + 0.5;
    for (int y = int(centre.y - reach); y < centre.y + reach; ++y) {
        for (int x = int(centre.x - reach); x < centre.x + reach; ++x) {
            const double across = x + 0.5 - centre.x, down = y + 0.5 - centre.y;
            const double covered = std::min(1.0, reach - std::sqrt(across * across + down * down));
            if (covered > 0) blend(x, y, pen.color, float(covered * pen.opacity));
        }
    }
}

void Canvas::hairline(Point from, Point to, const Color& color) {
    for (Point* end : {&from, &to})
        *end = {std::clamp(end->x, 0.5, width_ - 0.5), std::clamp(end->y, 0.5, height_ - 0.5)};
    const std::uint32_t pixel = packed(color);
    const int steps = 1 + int(std::max(std::abs(to.x - from.x), std::abs(to.y - from.y)));
    const Point step{(to.x - from.x) / steps, (to.y - from.y) / steps};
    for (int i = 0; i <= steps; ++i) pixels_[int(from.y + i * step.y) * width_ + int(from.x + i * step.x)] = pixel;
}

std::vector<std::uint8_t> Canvas::rgb(int rows) const {
    if (const cairo_status_t status = cairo_status(cairo_.get()))
        throw kiln::Error(KILN_ERROR_IO, kiln::text("plot: Cairo could not draw: ", cairo_status_to_string(status)));
    std::vector<std::uint8_t> bytes(std::size_t(rows) * width_ * 3);
    for (std::size_t i = 0; i < bytes.size() / 3; ++i)
        for (int channel = 0; channel < 3; ++channel)
            bytes[3 * i + channel] = std::uint8_t(pixels_[i] >> (16 - 8 * channel));
    return bytes;
}

}  // namespace plot
