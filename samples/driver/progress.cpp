#include "progress.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace driver {

void ProgressBar::show(std::string_view task, double fraction) {
    constexpr int width = 24;
    // A pipeline's steps are too unlike for their count to tell the time.
    if (!is_shown_ || task == "the pipeline") return;
    const Clock::time_point now = Clock::now();
    fraction = fraction > 0 ? std::min(fraction, 1.0) : 0;
    Stretch& stretch = stretches_.try_emplace(std::string(task), Stretch{now, fraction, fraction}).first->second;
    if (fraction < stretch.reached) stretch = {now, fraction, fraction};
    stretch.reached = fraction;
    if (now < next_drawing_ || (task != "the sweep" && stretches_.contains("the sweep"))) return;
    next_drawing_ = now + std::chrono::milliseconds(100);

    std::string left;
    if (fraction > stretch.from) {
        const double spent = std::chrono::duration<double>(now - stretch.start).count();
        const long long seconds = std::llround(std::min(spent * (1 - fraction) / (fraction - stretch.from), 1e9));
        left = fmt::format(", {}:{:02} left", seconds / 60, seconds % 60);
    }
    fmt::print(stderr, "\r\033[K{} [{:<{}}] {:.0f}%{}", task, std::string(std::size_t(fraction * width), '#'), width,
               100 * fraction, left);
    is_drawn_ = true;
}

void ProgressBar::clear() {
    if (is_drawn_) std::fputs("\r\033[K", stderr);
    is_drawn_ = false;
}

}  // namespace driver
