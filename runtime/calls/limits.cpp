#include "runtime/calls/limits.hpp"

#include <ctime>
#include <thread>

namespace kiln::runtime {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration between_questions = 50ms;

const std::shared_ptr<Ledger> no_ledger;
thread_local Limited* current_call = nullptr;
thread_local std::int64_t* stop_word = nullptr;

// The same clock, to a few milliseconds, for a fraction of the cost.
Clock::time_point roughly_now() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return Clock::time_point(std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec));
}

std::uint64_t cancels_of(const Limits& limits) { return limits.cancels + (limits.host ? cancels_of(*limits.host) : 0); }

}  // namespace

double checked_timeout(double seconds) {
    if (!(seconds >= 0 && seconds < 1e9)) fail(ErrorKind::Value, "a timeout cannot be {} seconds", seconds);
    return seconds;
}

Limited::Limited(const Limits& limits, double seconds)
    : limits_(limits),
      outer_(current_call),
      ledger_(limits.ledger || !outer_ ? &limits.ledger : outer_->ledger_),
      cancels_at_start_(cancels_of(limits)),
      is_scopes_timeout_(limits.seconds > 0 && (seconds == 0 || limits.seconds <= seconds)) {
    seconds_ = is_scopes_timeout_ ? limits.seconds : seconds;
    if (seconds_ > 0) deadline_ = Clock::now() + std::chrono::nanoseconds(std::int64_t(seconds_ * 1e9));
    current_call = this;
}

Limited::~Limited() { current_call = outer_; }

const std::shared_ptr<Ledger>& CurrentCall::ledger() { return current_call ? *current_call->ledger_ : no_ledger; }

Clock::time_point CurrentCall::deadline() {
    Clock::time_point first = Clock::time_point::max();
    for (const Limited* call = current_call; call; call = call->outer_) first = std::min(first, call->deadline_);
    return first;
}

const Limited* CurrentCall::interrupted() noexcept {
    Limited* const own = current_call;
    if (!own) return nullptr;
    const Clock::time_point now = roughly_now();
    for (Limited* call = own; call; call = call->outer_) {
        if (cancels_of(call->limits_) != call->cancels_at_start_) call->was_cancelled_ = true;
        if (call->is_outermost() && !call->was_cancelled_ && now >= call->next_question_) {
            const bool is_new = std::exchange(call->next_question_, now + between_questions) == Clock::time_point();
            if (!is_new && call->limits_.is_cancelled) {
                // The host may make calls of its own as it answers.
                current_call = nullptr;
                call->was_cancelled_ = call->limits_.is_cancelled();
                current_call = own;
            }
        }
        if (!call->was_cancelled_ && now <= call->deadline_) continue;
        if (stop_word) std::atomic_ref<std::int64_t>(*stop_word).store(jit::Fault::stopped);
        return call;
    }
    return nullptr;
}

bool CurrentCall::is_interrupted() noexcept { return interrupted() != nullptr; }

void CurrentCall::check() {
    const Limited* call = interrupted();
    if (!call) return;
    if (call->was_cancelled_) fail(ErrorKind::Cancelled, "the call was cancelled");
    fail(ErrorKind::Limit, "the call is past its {} of {} seconds",
         call->is_scopes_timeout_ ? "scope's limit" : "timeout", call->seconds_);
}

void CurrentCall::wait_until(const std::function<bool()>& is_done) {
    for (const Clock::time_point start = Clock::now(); !is_done(); interrupted()) {
        // A sleep lasts at least 50 microseconds.
        const Clock::duration waited = Clock::now() - start;
        if (waited < 2ms)
            std::this_thread::yield();
        else
            std::this_thread::sleep_for(std::min<Clock::duration>(waited / 64, 10ms));
    }
}

StopWord::StopWord(std::int64_t* word) : outer_(std::exchange(stop_word, word)) {}
StopWord::~StopWord() { stop_word = outer_; }

}  // namespace kiln::runtime
