#include "gil.hpp"

#include <pthread.h>

#include <atomic>
#include <thread>

namespace binding {
namespace {

std::atomic<int> threads_inside = 0;
std::atomic<std::thread::id> exiting_thread;
[[maybe_unused]] const int watching_forks = pthread_atfork(nullptr, nullptr, [] { threads_inside = 0; });

}  // namespace

bool must_end_thread() {
    const std::thread::id exiting = exiting_thread;
    return exiting != std::thread::id() && exiting != std::this_thread::get_id();
}

WithoutGil::WithoutGil() {
    if (must_end_thread()) throw kiln::Error(KILN_ERROR_CANCELLED, "Python is exiting");
    ++threads_inside;
    state_ = PyEval_SaveThread();
}

WithoutGil::~WithoutGil() {
    PyEval_RestoreThread(state_);
    --threads_inside;
}

void prepare_for_exit(const std::function<void()>& cancel) {
    exiting_thread = std::this_thread::get_id();
    const nb::gil_scoped_release free;
    for (; threads_inside > 0; std::this_thread::sleep_for(std::chrono::milliseconds(1))) cancel();
}

}  // namespace binding
