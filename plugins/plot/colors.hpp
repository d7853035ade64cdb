#pragma once

// The colours of series, of classes and of numbers.

#include "data.hpp"

namespace plot {

struct Color {
    // Such as 0xff8000.
    static constexpr Color of(std::uint32_t rgb) { return {float(rgb >> 16), float(rgb >> 8 & 255), float(rgb & 255)}; }

    Color towards(const Color& other, float share) const {
        return {red + share * (other.red - red), green + share * (other.green - green),
                blue + share * (other.blue - blue)};
    }
    bool is_dark() const { return 0.3 * red + 0.59 * green + 0.11 * blue < 135; }

    // From 0 to 255.
    float red, green, blue;
};

inline constexpr Color paper = Color::of(0xffffff), ink = Color::of(0x24292f), missing = Color::of(0xb8b0b0);

// They repeat after this many, of which the later half are paler.
inline constexpr std::size_t distinct_colors = 20;
Color series_color(std::size_t position);

// A row of a legend.
struct Key {
    std::string label;
    Color color;
};

// From the input `labels`. A few series without labels are numbered, and a crowd gets no legend.
std::vector<Key> series_legend(const Job& job, std::size_t count);

class ColorScale {
public:
    // By the inputs colormap, limits and colorlog.
    ColorScale(const Job& job, std::span<const double> values);

    Color of(double value) const;
    Color at(double fraction) const;

    Scale scale;

private:
    std::span<const Color> stops_;
};

}  // namespace plot
