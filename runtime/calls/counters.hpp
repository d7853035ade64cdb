#pragma once

#include <atomic>
#include <chrono>
#include <map>

#include "runtime/value.hpp"

namespace kiln::runtime {

// The time that each kernel and library call has taken, by its description.
class Profile {
public:
    // Does `work`, and waits for the device on either side of it.
    void time(Device& device, const std::string& name, const std::function<void()>& work);
    // A list of records, the longest first.
    Value report(bool reset);

private:
    struct Total {
        std::int64_t calls = 0;
        std::chrono::duration<double> time{};
    };

    std::mutex mutex_;
    std::map<std::string, Total> totals_;
};

struct Counters {
    std::atomic<std::int64_t> compiled = 0, cache_hits = 0, launches = 0;
    // Null unless the runtime profiles.
    std::unique_ptr<Profile> profile;
};

}  // namespace kiln::runtime
