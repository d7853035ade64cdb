#include "figure.hpp"

namespace plot {
namespace {

constexpr Color rule = Color::of(0x8c949e), grid = Color::of(0xe8ebef);

// Rounds to the pixel in which a tick lies.
double pixel_along(double start, double length, double fraction) {
    return start + std::clamp(std::floor(fraction * length), -1.0, length);
}

}  // namespace

Figure::Figure(const Job& job, Surround surround)
    : job_(job),
      surround_(std::move(surround)),
      width_(int(job.input("width").as_int())),
      height_(job.has("height") ? int(job.input("height").as_int()) : width_ * 3 / 4),
      zoom(std::max(1.0, std::min(width_ / 800.0, height_ / 500.0))),
      em(std::round(13 * zoom)),
      canvas(width_, height_) {
    if (job.has("ylabel")) surround_.ylabel = word_of(job, "ylabel");
    lay_out();
    if (surround_.x) draw_grid();
}

Lettering Figure::small(double anchor) const {
    return {.size = std::round(0.92 * em), .anchor = anchor, .most_width = std::max(5 * em, width_ / 5.0)};
}

double Figure::widest_label(const Ticks& ticks) {
    double widest = 0;
    for (const Tick& tick : ticks.marks) widest = std::max(widest, canvas.width_of(tick.label, small(0)));
    return widest;
}

double Figure::key_width() {
    if (surround_.color_bar) return 2.5 * em + widest_label(bar_ticks_) + (job_.has("colorlabel") ? 1.8 * em : 0);
    if (surround_.legend.empty()) return 0;
    double widest = canvas.width_of(word_of(job_, "colorlabel"), small(0));
    for (const Key& key : surround_.legend) widest = std::max(widest, 1.2 * em + canvas.width_of(key.label, small(0)));
    return em + widest;
}

// Each side's margin depends on ticks that depend on the other sides' margins, so it takes a second pass.
void Figure::lay_out() {
    area = {0, 0, 0.8 * width_, 0.8 * height_};
    for (int pass = 0; pass < 2; ++pass) {
        if (surround_.x) {
            choose_x_ticks();
            y_ticks_ = surround_.y->ticks(int(area.height / (surround_.y->names.empty() ? 3 * em : 1.2 * em)));
            y_ticks_depth_ = 0.6 * em + widest_label(y_ticks_);
        }
        if (surround_.color_bar) bar_ticks_ = surround_.color_bar->scale.ticks(int(area.height / (3 * em)));
        const bool has_offset_above = !y_ticks_.offset.empty() || !bar_ticks_.offset.empty();
        const bool has_line_below = job_.has("xlabel") || !x_ticks_.offset.empty();
        area.top = std::round(em * (1.2 + (word_of(job_, "title").empty() ? 0 : 2) + (has_offset_above ? 1 : 0)));
        area.left = std::round(em * (surround_.ylabel.empty() ? 1.2 : 2.8) + y_ticks_depth_);
        const double overhang = are_x_ticks_upright_ ? 0 : widest_label(x_ticks_) / 2;
        const double right = std::max(1.2 * em + key_width(), 0.3 * em + overhang);
        area.width = std::round(std::max(2 * em, width_ - area.left - right));
        area.height =
            std::round(std::max(2 * em, height_ - area.top - x_ticks_depth_ - em * (has_line_below ? 2.6 : 1)));
    }
}

void Figure::choose_x_ticks() {
    const Scale& scale = *surround_.x;
    const auto has_room = [&] {
        double end_of_last = -INFINITY;
        for (const Tick& tick : x_ticks_.marks) {
            if (tick.label.empty()) continue;
            const double middle = scale.fraction(tick.value) * area.width;
            const double half = canvas.width_of(tick.label, small(0)) / 2 + 0.3 * em;
            if (middle - half < std::exchange(end_of_last, middle + half)) return false;
        }
        return true;
    };
    // Numbers can be thinned out until they fit, but each name matters.
    int most = int(area.width / (scale.names.empty() ? 4.5 * em : 1.2 * em));
    do x_ticks_ = scale.ticks(most);
    while (scale.names.empty() && --most >= 2 && !has_room());
    are_x_ticks_upright_ = !has_room();
    x_ticks_depth_ = 0.6 * em + (are_x_ticks_upright_ ? std::min(widest_label(x_ticks_), height_ / 4.0) : em);
}

void Figure::shrink_area(double width, double height) {
    area.left += std::floor((area.width - width) / 2);
    if (job_.has("height"))
        area.top += std::floor((area.height - height) / 2);
    else
        height_ -= int(std::max(0.0, area.height - height));
    area.width = width;
    area.height = height;
    if (surround_.color_bar) bar_ticks_ = surround_.color_bar->scale.ticks(int(area.height / (3 * em)));
}

void Figure::draw_grid() {
    const auto shade = [](const Tick& tick) { return tick.label.empty() ? 0.45 : 1; };
    for (const Tick& tick : x_ticks_.marks)
        canvas.fill({pixel_along(area.left, area.width, surround_.x->fraction(tick.value)), area.top, 1, area.height},
                    grid, shade(tick));
    for (const Tick& tick : y_ticks_.marks)
        canvas.fill(
            {area.left, pixel_along(area.top, area.height, 1 - surround_.y->fraction(tick.value)), area.width, 1}, grid,
            shade(tick));
}

void Figure::draw_outline(const Box& box) {
    for (const double x : {box.left - 1, box.right()}) canvas.fill({x, box.top - 1, 1, box.height + 2}, rule);
    for (const double y : {box.top - 1, box.bottom()}) canvas.fill({box.left, y, box.width, 1}, rule);
}

void Figure::draw_x_ticks() {
    Lettering style = small(are_x_ticks_upright_ ? 1 : 0.5);
    style.reads_upwards = are_x_ticks_upright_;
    if (are_x_ticks_upright_) style.most_width = std::min(style.most_width, height_ / 4.0);
    for (const Tick& tick : x_ticks_.marks) {
        const double x = pixel_along(area.left, area.width, surround_.x->fraction(tick.value));
        canvas.fill({x, area.bottom(), 1, std::round(em * (tick.label.empty() ? 0.2 : 0.4))}, rule);
        canvas.write(tick.label, {x, area.bottom() + em * (are_x_ticks_upright_ ? 0.6 : 1.1)}, style);
    }
    canvas.write(x_ticks_.offset, {area.right(), area.bottom() + x_ticks_depth_ + 1.1 * em}, {small(1).size, 1});
}

void Figure::draw_upright_ticks(const Scale& scale, const Ticks& ticks, const Box& box, int side) {
    const double edge = side < 0 ? box.left : box.right();
    for (const Tick& tick : ticks.marks) {
        const double y = pixel_along(box.top, box.height, 1 - scale.fraction(tick.value));
        canvas.fill({edge, y, side * std::round(em * (tick.label.empty() ? 0.2 : 0.4)), 1}, rule);
        canvas.write(tick.label, {edge + side * 0.6 * em, y}, small(side < 0));
    }
    canvas.write(ticks.offset, {edge, box.top - 0.8 * em}, {small(0).size, side < 0 ? 0.0 : 1.0});
}

void Figure::draw_labels() {
    const Point middle = area.centre();
    const auto room_around = [&](double place, double length) { return 2 * std::min(place, length - place) - em; };
    const double across = room_around(middle.x, width_);
    canvas.write(word_of(job_, "title"), {middle.x, 1.7 * em},
                 {.size = std::round(1.15 * em), .anchor = 0.5, .most_width = across, .is_bold = true});
    canvas.write(word_of(job_, "xlabel"), {middle.x, area.bottom() + x_ticks_depth_ + 1.1 * em}, {em, 0.5, across});
    const Lettering upright{
        .size = em, .anchor = 0.5, .most_width = room_around(middle.y, height_), .reads_upwards = true};
    canvas.write(surround_.ylabel, {area.left - y_ticks_depth_ - 1.3 * em, middle.y}, upright);
    if (surround_.color_bar)
        canvas.write(word_of(job_, "colorlabel"), {area.right() + key_width() - 0.5 * em, middle.y}, upright);
}

void Figure::draw_legend() {
    const std::vector<Key>& keys = surround_.legend;
    const double left = area.right() + em, step = 1.5 * em;
    double y = area.top + 0.6 * em;
    if (job_.has("colorlabel")) canvas.write(word_of(job_, "colorlabel"), {left, std::exchange(y, y + step)}, small(0));
    for (std::size_t i = 0; i < keys.size(); ++i, y += step) {
        if (i + 1 < keys.size() && y + step > height_ - em)
            return canvas.write(kiln::text(keys.size() - i, " more"), {left, y}, {small(0).size});
        canvas.dot({left + 0.4 * em, y}, {keys[i].color, 0.8 * em});
        canvas.write(keys[i].label, {left + 1.2 * em, y}, small(0));
    }
}

void Figure::draw_color_bar() {
    const Box bar{area.right() + em, area.top, em, area.height};
    for (int row = 0; row < bar.height; ++row)
        canvas.fill({bar.left, bar.top + row, bar.width, 1}, surround_.color_bar->at(1 - (row + 0.5) / bar.height));
    draw_outline(bar);
    draw_upright_ticks(surround_.color_bar->scale, bar_ticks_, bar, 1);
}

Value Figure::finish() {
    if (surround_.x) {
        draw_outline(area);
        draw_x_ticks();
        draw_upright_ticks(*surround_.y, y_ticks_, area, -1);
    }
    draw_labels();
    if (surround_.color_bar) draw_color_bar();
    if (!surround_.legend.empty()) draw_legend();
    if (canvas.lacks_letters()) job_.run.warn("the font lacks some letters, which are drawn as boxes");
    const std::vector<std::uint8_t> bytes = canvas.rgb(height_);
    return kiln::record({{"kind", "figure"},
                         {"version", 1},
                         {"title", word_of(job_, "title")},
                         {"image", job_.run.runtime.copy(kiln::wrap(bytes.data(), {height_, width_, 3}), "cpu")}});
}

}  // namespace plot
