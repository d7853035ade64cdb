// A pool of our own, since a scan needs its tiles handed out in order, and a forked child needs a fresh pool.

#include "runtime/cpu/workers.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <thread>

#include "expr/shape.hpp"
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

// Past this many, workers have a share between them, since each looks at all the shares before it ends.
constexpr int most_shares = 16;

struct alignas(64) Share {
    std::atomic<std::int64_t> taken = 0;
};

class Pool {
public:
    // False if another caller has the pool.
    bool run(std::int64_t count, std::int64_t grain, int helpers, const Work& work, Order order) {
        if (is_in_use_.exchange(true)) return false;
        add_threads(helpers);
        is_backwards_ = order == Order::Any && count == count_ && !is_backwards_;
        std::tie(count_, grain_, work_) = std::tuple(count, grain, &work);
        share_count_ = order == Order::Any ? std::min(helpers + 1, most_shares) : 1;
        for (int share = 0; share < share_count_; ++share) shares_[share].taken = 0;
        seats_ = helpers;
        ++round_;
        round_.notify_all();
        take_runs(0);
        // Helpers that have not started yet are turned away, so nobody waits for one to wake.
        seats_ = 0;
        if (busy_ != 0) CurrentCall::wait_until([this] { return busy_ == 0; });
        is_in_use_ = false;
        return true;
    }

private:
    void add_threads(int wanted) {
        try {
            for (; threads_ < wanted; ++threads_) std::thread([this, own = threads_ + 1] { serve(own); }).detach();
        } catch (const std::system_error&) {
            // Past a limit on threads or memory, those that there are do the work.
        }
    }

    // Its own share first, and then what is left of the others'.
    void take_runs(int own) {
        const std::int64_t runs = expr::ceil_div(count_, grain_), most = expr::ceil_div(runs, share_count_);
        for (int step = 0; step < share_count_; ++step) {
            const int share = (own + step) % share_count_;
            const std::int64_t start = share * most, length = std::min(most, runs - start);
            for (std::int64_t turn = 0; (turn = shares_[share].taken++) < length;) {
                const std::int64_t first = (start + (is_backwards_ ? length - 1 - turn : turn)) * grain_;
                (*work_)(first, std::min(first + grain_, count_));
                if (CurrentCall::is_interrupted())
                    for (Share& any : shares_) any.taken = runs;
            }
        }
    }

    void serve(int own) {
        for (;;) {
            const unsigned round = round_;
            ++busy_;
            int seats = seats_;
            while (seats > 0 && !seats_.compare_exchange_weak(seats, seats - 1)) {
            }
            if (seats > 0) take_runs(own);
            --busy_;
            await_change(round_, round);
        }
    }

    std::atomic<bool> is_in_use_ = false;
    int threads_ = 0;
    std::int64_t count_ = 0, grain_ = 1;
    const Work* work_ = nullptr;
    int share_count_ = 1;
    bool is_backwards_ = false;
    std::array<Share, most_shares> shares_;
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

void parallel_for(std::int64_t count, std::int64_t grain, int workers, const Work& work, Order order) {
    const int helpers =
        int(std::min<std::int64_t>(workers > 0 ? workers : core_count(), expr::ceil_div(count, grain))) - 1;
    if (helpers > 0 && pool()->run(count, grain, helpers, work, order)) return;
    for (std::int64_t first = 0; first < count && (first == 0 || !CurrentCall::is_interrupted()); first += grain)
        work(first, std::min(first + grain, count));
}

}  // namespace kiln::runtime
