// A pool of our own, since a scan needs its tiles handed out in order, and a forked child needs a fresh pool.

#include "runtime/cpu/workers.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "runtime/calls/limits.hpp"

namespace kiln::runtime {
namespace {

using Work = std::function<void(std::int64_t, std::int64_t)>;

// Waking a sleeper takes longer than many kernels do, so a thread watches for a moment first.
void await_change(const std::atomic<unsigned>& word, unsigned old) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
    while (word.load() == old && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    word.wait(old);
}

class Pool {
public:
    // False if another caller has the pool.
    bool run(std::int64_t count, std::int64_t grain, int helpers, const Work& work) {
        if (is_in_use_.exchange(true)) return false;
        add_threads(helpers);
        std::tie(count_, grain_, work_) = std::tuple(count, grain, &work);
        next_ = 0;
        seats_ = helpers;
        ++round_;
        round_.notify_all();
        take_runs();
        // Helpers that have not started yet are turned away, so nobody waits for one to wake.
        seats_ = 0;
        if (busy_ != 0) CurrentCall::wait_until([this] { return busy_ == 0; });
        is_in_use_ = false;
        return true;
    }

private:
    void add_threads(int wanted) {
        try {
            for (; threads_ < wanted; ++threads_) std::thread([this] { serve(); }).detach();
        } catch (const std::system_error&) {
            // Past a limit on threads or memory, those that there are do the work.
        }
    }

    void take_runs() {
        for (std::int64_t first = next_.fetch_add(grain_); first < count_; first = next_.fetch_add(grain_)) {
            (*work_)(first, std::min(first + grain_, count_));
            if (CurrentCall::is_interrupted()) next_ = count_;
        }
    }

    void serve() {
        for (;;) {
            const unsigned round = round_;
            ++busy_;
            int seats = seats_;
            while (seats > 0 && !seats_.compare_exchange_weak(seats, seats - 1)) {
            }
            if (seats > 0) take_runs();
            --busy_;
            await_change(round_, round);
        }
    }

    std::atomic<bool> is_in_use_ = false;
    int threads_ = 0;
    std::int64_t count_ = 0, grain_ = 1;
    const Work* work_ = nullptr;
    alignas(64) std::atomic<std::int64_t> next_ = 0;
    alignas(64) std::atomic<unsigned> round_ = 0;
    std::atomic<int> seats_ = 0, busy_ = 0;
};

std::atomic<int> core_sharers = 1;

Pool*& pool() {
    static Pool* current = [] {
        pthread_atfork(nullptr, nullptr, [] { pool() = new Pool; });
        return new Pool;
    }();
    return current;
}

}  // namespace

void share_cores(int sharers) { core_sharers = sharers; }
bool shares_cores() { return core_sharers > 1; }

int core_count() {
    static const int count = [] {
        cpu_set_t allowed;
        return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                   : int(std::thread::hardware_concurrency());
    }();
    return std::max(count / core_sharers, 1);
}

void parallel_for(std::int64_t count, std::int64_t grain, int workers, const Work& work) {
    const int helpers =
        int(std::min<std::int64_t>(workers > 0 ? workers : core_count(), (count + grain - 1) / grain)) - 1;
    if (helpers > 0 && pool()->run(count, grain, helpers, work)) return;
    for (std::int64_t first = 0; first < count && (first == 0 || !CurrentCall::is_interrupted()); first += grain)
        work(first, std::min(first + grain, count));
}

}  // namespace kiln::runtime
