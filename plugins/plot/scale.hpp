#pragma once

// From numbers to places along an axis, and the ticks that mark them.

#include <cmath>
#include <span>
#include <string>
#include <vector>

namespace plot {

// Its wider exponent holds the difference of any two doubles, and a fraction of the smallest.
using Wide = long double;

inline bool has_place(double value, bool is_log) { return std::isfinite(value) && (!is_log || value > 0); }

struct Range {
    // Of the values that have a place on such a scale.
    static Range of(std::span<const double> values, bool is_log);

    bool is_empty() const { return low > high; }
    // The same, unless it is empty or one point.
    Range opened(bool is_log) const;

    Wide low = INFINITY;
    Wide high = -INFINITY;
};

struct Tick {
    Wide value;
    std::string label;
};

struct Ticks {
    std::vector<Tick> marks;
    // What to add to each label, where whole labels would be too long.
    std::string offset;
};

struct Scale {
    // Holds the range with a little room at each end.
    static Scale around(const Range& range, bool is_log);

    // 0 at the start and 1 at the end, and the reverse.
    double fraction(Wide value) const {
        return double(is_log ? std::log(value / start) / std::log(end / start) : (value - start) / (end - start));
    }
    Wide value_at(Wide fraction) const {
        return is_log ? start * std::pow(end / start, fraction) : start + fraction * (end - start);
    }
    // With at most about `most` gaps between them.
    Ticks ticks(int most) const;

    Wide start = 0;
    Wide end = 1;
    bool is_log = false;
    // Whether only whole numbers are worth a tick.
    bool is_whole = false;
    // If there are any, they label the ticks 0, 1, 2 and so on.
    std::vector<std::string> names = {};
};

// The least of 1, 2 or 5 times a power of ten that is not below `least`.
Wide round_step(Wide least);

// With no more than `digits` significant digits.
std::string number_text(Wide number, int digits);

}  // namespace plot
