#include "ring.hpp"

namespace simulate {

Ring::Ring(const std::filesystem::path& file)
    : file_(kiln::Rows::create(file)), writer_([this](const std::stop_token& stop) { write_until(stop); }) {}

void Ring::add(kiln::Value rows) {
    std::unique_lock lock(mutex_);
    wait_for_backlog(lock, slots_.size() - 1);
    slots_[added_++ % slots_.size()] = std::move(rows);
    changed_.notify_all();
}

void Ring::finish() {
    std::unique_lock lock(mutex_);
    wait_for_backlog(lock, 0);
    file_.finish();
}

void Ring::wait_for_backlog(std::unique_lock<std::mutex>& lock, std::size_t most) {
    changed_.wait(lock, [&] { return failure_ || added_ - written_ <= most; });
    if (failure_) std::rethrow_exception(failure_);
}

void Ring::write_until(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (!failure_ && changed_.wait(lock, stop, [&] { return written_ < added_; })) {
        const kiln::Value& rows = slots_[written_ % slots_.size()];
        std::exception_ptr failure;
        lock.unlock();
        try {
            file_.write(rows);
        } catch (...) {
            failure = std::current_exception();
        }
        lock.lock();
        failure_ = failure;
        ++written_;
        changed_.notify_all();
    }
}

}  // namespace simulate
