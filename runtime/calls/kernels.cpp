#include "runtime/calls/kernels.hpp"

#include <algorithm>

#include "runtime/calls/limits.hpp"
#include "runtime/cpu/workers.hpp"

namespace kiln::runtime {
namespace {

// A longer one may take seconds to compile, so the caller's thread stays free to be interrupted.
constexpr std::size_t longest_quick_source = 16 << 10;

}  // namespace

// A kernel that is not in memory yet. Whoever comes first builds it.
struct KernelCache::Job {
    explicit Job(std::string source) : source(std::move(source)) {}

    // Whether this call compiled it.
    bool build(const jit::Compiler& compiler, const jit::DiskCache& disk) {
        const std::lock_guard lock(mutex);
        if (binary) return false;
        const std::string text = jit::with_prelude(source), key = compiler.identity() + '\n' + text;
        if ((binary = disk.find(key))) return false;
        disk.keep(key, binary.emplace(compiler.compile(text, disk)));
        return true;
    }

    Kernel load(Device& device) {
        const std::lock_guard lock(mutex);
        if (!kernel.entry) kernel = device.load(*binary);
        return kernel;
    }

    const std::string source;
    std::mutex mutex;
    std::optional<std::string> binary;
    Kernel kernel;
};

// The jobs of one plan, which several threads build, each taking the next.
struct KernelCache::Batch {
    void build_some(const jit::Compiler& compiler, const jit::DiskCache& disk) {
        for (std::size_t turn = next++; turn < jobs.size() && !CurrentCall::is_interrupted(); turn = next++)
            compiled += jobs[turn]->build(compiler, disk);
    }

    std::vector<std::shared_ptr<Job>> jobs;
    std::atomic<std::size_t> next = 0;
    std::atomic<std::int64_t> compiled = 0;
};

// A job lives until its kernel is in memory, so under the lock one of the two is found.
std::shared_ptr<KernelCache::Job> KernelCache::job_for(Device& device, const std::string& source, Kernel& found) {
    const std::string key = device.name + source;
    const std::lock_guard lock(mutex_);
    std::erase_if(jobs_, [](const auto& entry) { return entry.second.expired(); });
    if (const auto known = jobs_.find(key); known != jobs_.end())
        if (std::shared_ptr<Job> job = known->second.lock()) return job;
    if ((found = memory_.find(key)).entry) return nullptr;
    const auto job = std::make_shared<Job>(source);
    jobs_[key] = job;
    return job;
}

void KernelCache::abandon(std::vector<std::future<void>> builders) {
    const std::lock_guard lock(mutex_);
    abandoned_.remove_if(
        [](const auto& old) { return old.wait_for(std::chrono::seconds(0)) == std::future_status::ready; });
    std::ranges::move(builders, std::back_inserter(abandoned_));
}

void KernelCache::settle() {
    std::list<std::future<void>> builders;
    const std::lock_guard lock(mutex_);
    builders.swap(abandoned_);
}

std::vector<Kernel> KernelCache::get(Device& device, const std::vector<std::string>& sources, Counters& counters) {
    std::vector<Kernel> kernels(sources.size());
    const auto batch = std::make_shared<Batch>();
    for (std::size_t at = 0; at < sources.size(); ++at)
        if (auto job = job_for(device, sources[at], kernels[at])) batch->jobs.push_back(std::move(job));

    const auto build_some = [this, batch, &device] { batch->build_some(*device.compiler(), disk_); };
    const bool takes_part =
        !batch->jobs.empty() && CurrentCall::deadline() == Clock::time_point::max() &&
        std::ranges::all_of(batch->jobs, [](const auto& job) { return job->source.size() <= longest_quick_source; });
    std::vector<std::future<void>> builders;
    while (std::ssize(builders) + takes_part < std::min<std::ptrdiff_t>(std::ssize(batch->jobs), core_count()))
        builders.push_back(std::async(std::launch::async, build_some));
    if (takes_part) build_some();
    for (const std::future<void>& builder : builders)
        while (!CurrentCall::is_interrupted() &&
               builder.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) {
        }
    if (CurrentCall::is_interrupted()) {
        batch->next = batch->jobs.size();
        abandon(std::exchange(builders, {}));
        CurrentCall::check();
    }
    for (std::future<void>& builder : builders) builder.get();
    counters.compiled += batch->compiled;
    counters.cache_hits += std::ssize(sources) - batch->compiled;

    const Device::Visit visit(device);
    for (std::size_t at = 0, built = 0; at < kernels.size(); ++at)
        if (!kernels[at].entry)
            memory_.keep(device.name + sources[at], kernels[at] = batch->jobs[built++]->load(device));
    return kernels;
}

}  // namespace kiln::runtime
