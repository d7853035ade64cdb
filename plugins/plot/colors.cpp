#include "colors.hpp"

namespace plot {
namespace {

constexpr std::uint32_t palette[] = {0x2468c4, 0xf08418, 0x2c9c54, 0xd83440, 0x8850c8,
                                     0x885430, 0xec78c0, 0x444c58, 0xb8b818, 0x20bcd0};

// Lightness rises all the way, so that order survives printing in grey.
constexpr Color heat_stops[] = {Color::of(0x140c3c), Color::of(0x283c8c), Color::of(0x1c74a4),
                                Color::of(0x20a498), Color::of(0x80cc60), Color::of(0xfcec54)};
constexpr Color gray_stops[] = {Color::of(0x000000), Color::of(0xffffff)};
constexpr Color signed_stops[] = {Color::of(0x183c8c), Color::of(0x6ca0d8), Color::of(0xe8e6e4), Color::of(0xec8868),
                                  Color::of(0x941424)};

}  // namespace

Color series_color(std::size_t position) {
    const Color full = Color::of(palette[position % std::size(palette)]);
    return position % distinct_colors < std::size(palette) ? full : full.towards(paper, 0.5f);
}

std::vector<Key> series_legend(const Job& job, std::size_t count) {
    const std::vector<std::string> labels = labels_for(job, count, "series; a series is a column");
    if (labels.empty() && (count == 1 || count > std::size(palette))) return {};
    std::vector<Key> keys(count);
    for (std::size_t i = 0; i < count; ++i)
        keys[i] = {labels.empty() ? kiln::text("column ", i) : labels[i], series_color(i)};
    return keys;
}

ColorScale::ColorScale(const Job& job, std::span<const double> values) : stops_(heat_stops) {
    const std::string name = word_of(job, "colormap");
    const bool is_log = job.input("colorlog").as_bool();
    if (name == "gray") stops_ = gray_stops;
    if (name == "signed") stops_ = signed_stops;
    Range range = job.has("limits") ? given_range(job, "limits", is_log) : Range::of(values, is_log).opened(is_log);
    if (name == "signed" && !job.has("limits") && !is_log) {
        const Wide reach = std::max(-range.low, range.high);
        range = {-reach, reach};
    }
    scale = {range.low, range.high, is_log};
}

Color ColorScale::of(double value) const {
    if (std::isnan(value)) return missing;
    return at(scale.is_log && value <= 0 ? 0 : scale.fraction(value));
}

Color ColorScale::at(double fraction) const {
    const double place = std::clamp(fraction, 0.0, 1.0) * double(stops_.size() - 1);
    const std::size_t below = std::min(std::size_t(place), stops_.size() - 2);
    return stops_[below].towards(stops_[below + 1], float(place - double(below)));
}

}  // namespace plot
