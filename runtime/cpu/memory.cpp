#include "runtime/cpu/memory.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <string>

namespace kiln::runtime {
namespace {

// The number after `label` in one of the system's files, or with no label its first.
std::optional<std::size_t> figure_in(const std::string& file, std::string_view label = {}) {
    std::ifstream in(file);
    for (std::string word; !label.empty() && in >> word && word != label;) {
    }
    std::size_t figure = 0;
    return in >> figure ? std::optional(figure) : std::nullopt;
}

std::size_t left_of(std::size_t limit, std::size_t used) { return limit - std::min(limit, used); }

}  // namespace

std::size_t physical_memory() { return std::size_t(sysconf(_SC_PHYS_PAGES)) * std::size_t(getpagesize()); }

std::size_t available_memory() {
    std::size_t least = physical_memory();
    if (const auto free = figure_in("/proc/meminfo", "MemAvailable:"))
        least = 1024 * (*free + figure_in("/proc/meminfo", "SwapFree:").value_or(0));
    std::string group;
    for (std::ifstream groups("/proc/self/cgroup"); std::getline(groups, group) && !group.starts_with("0::");) {
    }
    if (group.starts_with("0::")) {
        const std::string folder = "/sys/fs/cgroup" + group.substr(3);
        // The rest of what a group uses is mostly files' pages, which it can give up.
        if (const auto limit = figure_in(folder + "/memory.max"))
            least = std::min(least, left_of(*limit, figure_in(folder + "/memory.stat", "anon").value_or(0)));
    }
    if (rlimit addresses{}; getrlimit(RLIMIT_AS, &addresses) == 0)
        least = std::min(least, left_of(addresses.rlim_cur, figure_in("/proc/self/statm").value_or(0) * getpagesize()));
    return least;
}

}  // namespace kiln::runtime
