#include "picture.hpp"

#include <cmath>

#include "arrays.hpp"

namespace formats {
namespace {

// The numbers that become 0 and 255.
struct Levels {
    std::uint8_t operator()(double number) const {
        // Halved, so that no difference overflows.
        const double share = (number / 2 - black / 2) / (white / 2 - black / 2);
        return share > 0 ? std::uint8_t(std::lround(std::min(share, 1.0) * 255)) : 0;
    }

    double black, white;
};

Tensor pixels_of(const Job& job) {
    const Value value = job.input("value");
    if (value.kind() != KILN_KIND_RECORD) return as_array(job, value, "an image");
    require(value.get("kind").kind() == KILN_KIND_STRING && value["kind"].as_string() == "figure",
            "an image is made from an array or a figure, and this record is not a figure");
    return value["image"].tensor();
}

std::vector<std::uint8_t> to_bytes(const Tensor& pixels, const Picture& picture) {
    if (pixels.dtype() == kiln::uint8) return pixels.to_vector<std::uint8_t>();
    const std::vector<double> numbers = pixels.to_vector<double>();
    const auto is_alpha = [&](std::size_t at) { return picture.has_alpha() && (at + 1) % picture.channels == 0; };
    Levels colour{INFINITY, -INFINITY}, alpha{0, 1};
    for (std::size_t at = 0; at < numbers.size(); ++at) {
        const double number = numbers[at];
        if (!std::isfinite(number)) continue;
        if (!is_alpha(at))
            colour = {std::min(colour.black, number), std::max(colour.white, number)};
        else if (number > 1)
            alpha.white = 255;
    }
    const bool holds_shares = is_floating(pixels.dtype()) || pixels.dtype() == kiln::boolean;
    if (holds_shares && colour.black >= 0 && colour.white <= 1) colour = {0, 1};
    if (pixels.dtype() == kiln::uint16) alpha.white = 65535;
    std::vector<std::uint8_t> bytes(numbers.size());
    for (std::size_t at = 0; at < numbers.size(); ++at) bytes[at] = (is_alpha(at) ? alpha : colour)(numbers[at]);
    return bytes;
}

}  // namespace

Picture::Picture(const Job& job, std::int64_t most_pixels) {
    const Tensor pixels = pixels_of(job);
    const Shape shape = pixels.shape();
    require(pixels.size() > 0 && (shape.size() == 2 || (shape.size() == 3 && shape[2] <= 4)),
            "an image is height x width, or height x width x channels with up to 4 channels, not ", shape);
    require(!is_complex(pixels.dtype()), "an image cannot be complex; take its abs()");
    height = shape[0];
    width = shape[1];
    channels = shape.size() == 3 ? shape[2] : 1;
    require(std::max(height, width) <= most_pixels, "this format has at most ", most_pixels, " pixels on a side, not ",
            std::max(height, width));
    bytes = to_bytes(pixels, *this);
}

void Picture::remove_alpha() {
    if (!has_alpha()) return;
    std::size_t kept = 0;
    for (std::size_t pixel = 0; pixel < bytes.size(); pixel += channels) {
        const int alpha = bytes[pixel + channels - 1];
        for (int channel = 0; channel + 1 < channels; ++channel)
            bytes[kept++] = std::uint8_t(255 - ((255 - bytes[pixel + channel]) * alpha + 127) / 255);
    }
    bytes.resize(kept);
    --channels;
}

}  // namespace formats
