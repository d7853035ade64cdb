#pragma once

// What an image file is made from.

#include "formats.hpp"

namespace formats {

// An op's `value`, an array or a figure, as bytes of grey or RGB and perhaps then alpha.
struct Picture {
    // `most_pixels` is the format's limit on a side.
    Picture(const Job& job, std::int64_t most_pixels);

    bool has_alpha() const { return channels % 2 == 0; }
    // Lays it over white.
    void remove_alpha();
    std::uint8_t* row(std::int64_t y) { return bytes.data() + y * width * channels; }

    std::int64_t height, width, channels;
    std::vector<std::uint8_t> bytes;
};

// One channel gets no axis.
inline Shape image_shape(std::int64_t height, std::int64_t width, std::int64_t channels) {
    return channels == 1 ? Shape{height, width} : Shape{height, width, channels};
}

}  // namespace formats
