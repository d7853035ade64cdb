#include "runtime/runtime.hpp"

#include <algorithm>
#include <utility>

#include "runtime/abi/boundary.hpp"
#include "runtime/devices.hpp"

using namespace kiln;
using namespace kiln::runtime;

kiln_runtime::kiln_runtime(const kiln_config& config)
    : stream_device_(config.cuda_stream ? gpu_on_stream(config.cuda_stream) : nullptr),
      plugins(std::make_shared<Catalogue>(
          this, std::vector<fs::path>(config.plugin_paths, config.plugin_paths + config.plugin_path_count))),
      registry(*plugins),
      engine(registry.vocabulary()),
      config_(config) {
    if (config.profiles != 0 || std::getenv("KILN_PROFILE")) engine.counters.profile = std::make_unique<Profile>();
    const char* name = config.device ? config.device : std::getenv("KILN_DEVICE");
    if (stream_device_ && !config.device) name = stream_device_->name.c_str();
    has_chosen_device_ = config.device || stream_device_;
    device_name_ = name && *name ? name : "auto";
    if (config.device)
        check_device_name(device_name_);
    else
        expr::placing_errors("KILN_DEVICE", [&] { check_device_name(device_name_); });
    if (config.joins_ranks != 0) ranks.join();
    limits.is_cancelled = [this] {
        return ranks.is_alarmed() || (config_.is_cancelled && config_.is_cancelled(config_.listener) != 0);
    };
}

kiln_runtime::kiln_runtime(kiln_runtime& host, const kiln_limits& given)
    : stream_device_(host.stream_device_),
      host(&host),
      limits{given.max_bytes ? std::make_shared<Ledger>(given.max_bytes) : nullptr, checked_timeout(given.timeout),
             &host.limits, host.limits.is_cancelled},
      plugins(host.plugins),
      registry(host.registry, {given.allow, given.allow + given.allow_count}),
      engine(registry.vocabulary(), &host.engine),
      config_(host.config_),
      device_name_(host.device_name_),
      has_chosen_device_(host.has_chosen_device_) {
    host.require_trust("a scope of its own");
}

// A plugin may use the runtime while it closes.
kiln_runtime::~kiln_runtime() {
    if (!host) plugins->close();
}

void kiln_runtime::require_trust(std::string_view what) const {
    if (host) fail(ErrorKind::Value, "a scope cannot be given {}", what);
}

Device& kiln_runtime::device(const Options& options) {
    Device* chosen = options.device ? options.device : own_device_.load();
    if (!chosen)
        own_device_ = chosen = stream_device_ && !config_.device ? stream_device_.get() : &device_named(device_name_);
    if (stream_device_ && share_memory(*chosen, *stream_device_)) chosen = stream_device_.get();
    if (latest_device_ != chosen) {
        const std::lock_guard lock(mutex_);
        used_devices_.insert(chosen);
        latest_device_ = chosen;
    }
    return *chosen;
}

Value kiln_runtime::call(const Request& request, Options options) {
    options.device = &device(options);
    const Limited limited(limits, options.timeout);
    return engine.call(request, options);
}

Value kiln_runtime::together(double timeout, const std::function<Value()>& work) {
    const Limited limited(limits, checked_timeout(timeout));
    // Inside another call, the error may yet be caught.
    if (ranks.size() == 1 || !limited.is_outermost()) return work();
    Value result;
    ranks.agree(taken_over(guarded([&] { result = work(); })));
    return result;
}

void kiln_runtime::synchronize() {
    std::unique_lock lock(mutex_);
    const std::set<Device*> devices = used_devices_;
    lock.unlock();
    for (Device* used : devices) {
        const Device::Visit visit(*used);
        used->synchronize();
    }
}

Value kiln_runtime::stats(bool reset) {
    Device& latest = latest_device_ ? *latest_device_ : device();
    synchronize();
    const std::lock_guard lock(mutex_);
    const auto count = [&](std::atomic<std::int64_t>& counter) {
        return make_int(reset ? counter.exchange(0) : counter.load());
    };
    const auto now = std::chrono::steady_clock::now();
    const std::chrono::duration<double> elapsed = now - (reset ? std::exchange(started_, now) : started_);
    const std::size_t peak = latest.peak_bytes(false);
    for (Device* used : used_devices_) used->peak_bytes(reset);
    Fields fields{{"device", make_string(latest.name)},
                  {"compiled", count(engine.counters.compiled)},
                  {"cache_hits", count(engine.counters.cache_hits)},
                  {"launches", count(engine.counters.launches)},
                  {"peak_bytes", make_int(std::int64_t(peak))},
                  {"seconds", make_float(elapsed.count())}};
    if (engine.counters.profile) fields.emplace_back("kernels", engine.counters.profile->report(reset));
    return make_record(std::move(fields));
}

void kiln_runtime::warn(const std::string& text) const {
    if (ranks.rank() != 0) return;
    if (config_.on_warning)
        config_.on_warning(config_.listener, text.c_str());
    else
        fmt::print(stderr, "kiln: warning: {}\n", text);
}

void kiln_runtime::report_progress(const std::string& task, double fraction) const {
    CurrentCall::check();
    if (config_.on_progress && config_.on_progress(config_.listener, task.c_str(), fraction) != 0)
        fail(ErrorKind::Cancelled, "{} was cancelled", task);
}
