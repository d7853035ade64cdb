#pragma once

// What bounds or stops the call that this thread is in. Calls that a plugin makes for it are held to the same.

#include <chrono>
#include <functional>

#include "runtime/device.hpp"

namespace kiln::runtime {

using Clock = std::chrono::steady_clock;

// Those of a runtime or a scope. Null and zero are no limit.
struct Limits {
    std::shared_ptr<Ledger> ledger = {};
    double seconds = 0;
    // A scope's calls are also cancelled with its host's.
    const Limits* host = nullptr;
    // Asked now and then, on the thread of a long call.
    std::function<bool()> is_cancelled = {};
    // Each rise cancels the calls that are under way.
    std::atomic<std::uint64_t> cancels = 0;
};

double checked_timeout(double seconds);

// Holds this thread to limits, as well as to those of any call around it.
class Limited {
public:
    // `seconds` is the call's own timeout.
    explicit Limited(const Limits& limits, double seconds = 0);
    Limited(const Limited&) = delete;
    ~Limited();

    bool is_outermost() const { return outer_ == nullptr; }

private:
    friend struct CurrentCall;

    const Limits& limits_;
    Limited* outer_;
    const std::shared_ptr<Ledger>* ledger_;
    std::uint64_t cancels_at_start_;
    Clock::time_point deadline_ = Clock::time_point::max(), next_question_{};
    double seconds_ = 0;
    bool is_scopes_timeout_ = false, was_cancelled_ = false;
};

struct CurrentCall {
    static const std::shared_ptr<Ledger>& ledger();
    static Clock::time_point deadline();
    // Whether it was cancelled or is past its deadline. It stays so.
    static bool is_interrupted() noexcept;
    // Throws if it is.
    static void check();
    // Waits, and keeps asking the above meanwhile. The longer it waits, the longer it sleeps.
    static void wait_until(const std::function<bool()>& is_done);

private:
    static const Limited* interrupted() noexcept;
};

// While it lives, an interruption of this thread's call sets a word that a CPU's kernels watch.
class StopWord {
public:
    explicit StopWord(std::int64_t* word);
    StopWord(const StopWord&) = delete;
    ~StopWord();

private:
    std::int64_t* outer_;
};

}  // namespace kiln::runtime
