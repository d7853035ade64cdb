#pragma once

#include <future>
#include <list>

#include "jit/bounded_map.hpp"
#include "jit/cache.hpp"
#include "runtime/calls/counters.hpp"

namespace kiln::runtime {

// Finds kernels in memory, then on disk, and compiles the rest: each once, however many threads want it.
class KernelCache {
public:
    std::vector<Kernel> get(Device& device, const std::vector<std::string>& sources, Counters& counters);
    // Waits for the compilers whose calls were interrupted.
    void settle();

private:
    struct Job;
    struct Batch;

    std::shared_ptr<Job> job_for(Device& device, const std::string& source, Kernel& found);
    void abandon(std::vector<std::future<void>> builders);

    jit::DiskCache disk_;
    jit::BoundedMap<Kernel> memory_{2048};
    std::mutex mutex_;
    std::unordered_map<std::string, std::weak_ptr<Job>> jobs_;
    // A compiler cannot be stopped, so one whose call was interrupted ends here, into the disk cache.
    std::list<std::future<void>> abandoned_;
};

}  // namespace kiln::runtime
