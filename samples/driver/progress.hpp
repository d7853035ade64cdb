#pragma once

#include <chrono>
#include <map>
#include <string>

namespace driver {

// One line on standard error, for the task that reported last.
class ProgressBar {
public:
    explicit ProgressBar(bool is_shown) : is_shown_(is_shown) {}
    ProgressBar(const ProgressBar&) = delete;
    ~ProgressBar() { clear(); }

    void show(std::string_view task, double fraction);
    void clear();

private:
    using Clock = std::chrono::steady_clock;

    struct Stretch {
        Clock::time_point start;
        double from, reached;
    };

    bool is_shown_, is_drawn_ = false;
    std::map<std::string, Stretch, std::less<>> stretches_;
    Clock::time_point next_drawing_ = Clock::now() + std::chrono::milliseconds(300);
};

}  // namespace driver
