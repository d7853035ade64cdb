#include "runtime/calls/counters.hpp"

#include <algorithm>

namespace kiln::runtime {

void Profile::time(Device& device, const std::string& name, const std::function<void()>& work) {
    device.synchronize();
    const auto start = std::chrono::steady_clock::now();
    work();
    device.synchronize();
    const auto end = std::chrono::steady_clock::now();
    const std::lock_guard lock(mutex_);
    ++totals_[name].calls;
    totals_[name].time += end - start;
}

Value Profile::report(bool reset) {
    const std::lock_guard lock(mutex_);
    std::vector<std::pair<std::string, Total>> ordered(totals_.begin(), totals_.end());
    std::ranges::sort(ordered, std::greater(), [](const auto& entry) { return entry.second.time; });
    Values rows;
    for (const auto& [name, total] : ordered)
        rows.push_back(make_record({{"name", make_string(name)},
                                    {"calls", make_int(total.calls)},
                                    {"seconds", make_float(total.time.count())}}));
    if (reset) totals_.clear();
    return make_list(std::move(rows));
}

}  // namespace kiln::runtime
