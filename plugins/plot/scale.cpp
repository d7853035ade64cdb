#include "scale.hpp"

#include <algorithm>
#include <charconv>

namespace plot {
namespace {

constexpr int most_label_digits = 7;

int exponent_of(Wide number) { return int(std::floor(std::log10(std::abs(number)) + 1e-12L)); }

std::string spelled(Wide number, std::chars_format format, int decimals) {
    char letters[64];
    const std::string digits(letters,
                             std::to_chars(letters, std::end(letters), std::abs(number), format, decimals).ptr);
    return (number < 0 ? "−" : "") + digits;
}

// Such as 2.5e−9.
std::string scientific(Wide number, int digits) {
    if (number == 0) return "0";
    const std::string full = spelled(number, std::chars_format::scientific, std::clamp(digits, 1, 19) - 1);
    std::string mantissa = full.substr(0, full.find('e'));
    const int exponent = std::stoi(full.substr(mantissa.size() + 1));
    mantissa.erase(mantissa.find_last_not_of('0') + 1);
    if (mantissa.ends_with('.')) mantissa.pop_back();
    return mantissa + (exponent < 0 ? "e−" : "e") + std::to_string(std::abs(exponent));
}

bool reads_well_in_full(Wide number) { return exponent_of(number) >= -4 && exponent_of(number) < 6; }

Ticks even_ticks(Wide low, Wide high, Wide step) {
    Ticks ticks;
    Wide offset = 0;
    if (exponent_of(std::max(-low, high)) - exponent_of(step) >= most_label_digits) {
        const Wide unit = std::pow(10.0L, exponent_of(high - low) + 1);
        offset = std::round((low + high) / 2 / unit) * unit;
        ticks.offset = (offset > 0 ? "+" : "") + number_text(offset, exponent_of(offset) - exponent_of(unit) + 1);
    }
    const bool is_in_full = reads_well_in_full(std::max(offset - low, high - offset));
    const auto last = std::int64_t(std::floor((high - offset) / step + 1e-6L));
    for (auto count = std::int64_t(std::ceil((low - offset) / step - 1e-6L)); count <= last; ++count) {
        const Wide shown = Wide(count) * step;
        ticks.marks.push_back(
            {offset + shown, is_in_full ? spelled(shown, std::chars_format::fixed, std::max(0, -exponent_of(step)))
                                        : scientific(shown, most_label_digits + 1)});
    }
    return ticks;
}

Ticks decade_ticks(Wide low, Wide high, int most) {
    const Wide decades = std::log10(high / low);
    const int stride = int(round_step(std::max(1.0L, decades / most)));
    const bool is_in_full = reads_well_in_full(low) && reads_well_in_full(high);
    Ticks ticks;
    for (int exponent = exponent_of(low); exponent <= exponent_of(high); ++exponent) {
        for (int digit = 1; digit < 10 && exponent % stride == 0; ++digit) {
            const Wide value = digit * std::pow(10.0L, exponent);
            const bool is_labelled = digit == 1 || (decades < 2.5L && (digit == 2 || digit == 5));
            if (value < low * (1 - 1e-9L) || value > high * (1 + 1e-9L) || (!is_labelled && decades > 6)) continue;
            ticks.marks.push_back(
                {value, !is_labelled ? "" : (is_in_full || exponent == 0 ? number_text : scientific)(value, 1)});
        }
    }
    return ticks;
}

}  // namespace

Range Range::of(std::span<const double> values, bool is_log) {
    double low = INFINITY, high = -INFINITY;
    for (const double value : values) {
        if (!has_place(value, is_log)) continue;
        low = std::min(low, value);
        high = std::max(high, value);
    }
    return {low, high};
}

Range Range::opened(bool is_log) const {
    if (is_empty()) return is_log ? Range{1, 10} : Range{0, 1};
    if (low < high) return *this;
    if (is_log) return {low / 10, high * 10};
    const Wide room = low == 0 ? 1 : std::abs(low) / 10;
    return {low - room, high + room};
}

Scale Scale::around(const Range& range, bool is_log) {
    const auto [low, high] = range.opened(is_log);
    const Scale tight{low, high, is_log};
    return {tight.value_at(-0.04L), tight.value_at(1.04L), is_log};
}

Ticks Scale::ticks(int most) const {
    const auto [low, high] = std::minmax(start, end);
    Ticks ticks;
    // One tick alone tells no size, so a short axis may get more than it asked for.
    for (int gaps = std::max(most, 2); ticks.marks.size() < 2 && gaps <= std::max(most, 6); ++gaps)
        ticks =
            is_log && high / low > 6
                ? decade_ticks(low, high, gaps)
                : even_ticks(low, high, round_step(std::max<Wide>((high - low) / gaps, is_whole || !names.empty())));
    if (names.empty()) return ticks;
    for (Tick& tick : ticks.marks) tick.label = names.at(std::size_t(std::llround(tick.value)));
    return {ticks.marks, ""};
}

Wide round_step(Wide least) {
    const Wide power = std::pow(10.0L, exponent_of(least));
    for (const int digit : {1, 2, 5})
        if (digit * power >= least * (1 - 1e-9L)) return digit * power;
    return 10 * power;
}

std::string number_text(Wide number, int digits) {
    if (number == 0 || !reads_well_in_full(number)) return scientific(number, digits);
    std::string full = spelled(number, std::chars_format::fixed, std::max(0, digits - 1 - exponent_of(number)));
    if (full.find('.') != std::string::npos) full.erase(full.find_last_not_of('0') + 1);
    if (full.ends_with('.')) full.pop_back();
    return full;
}

}  // namespace plot
