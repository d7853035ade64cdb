#pragma once

#include <condition_variable>
#include <kiln/plugin.hpp>
#include <thread>

namespace simulate {

// Rows on their way to a .npy file. A thread of its own writes them, so the disk's time overlaps the next steps.
class Ring {
public:
    explicit Ring(const std::filesystem::path& file);

    // Waits only if every slot is still unwritten. Throws if an earlier write failed.
    void add(kiln::Value rows);
    // Until this returns, no file appears.
    void finish();

private:
    void write_until(const std::stop_token& stop);
    void wait_for_backlog(std::unique_lock<std::mutex>& lock, std::size_t most);

    kiln::Rows file_;
    std::array<kiln::Value, 4> slots_;
    std::size_t added_ = 0, written_ = 0;
    std::exception_ptr failure_;
    std::mutex mutex_;
    std::condition_variable_any changed_;
    // Last, so that it ends before what it uses.
    std::jthread writer_;
};

}  // namespace simulate
