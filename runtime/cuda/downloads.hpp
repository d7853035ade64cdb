#pragma once

#include <mutex>

#include "runtime/cuda/driver.hpp"

namespace kiln::runtime {

std::shared_ptr<CUevent_st> recorded_event(CUstream stream);
// Makes what `later` is given next wait for what `earlier` has been given.
void order_streams(CUstream earlier, CUstream later);

// Copies from one GPU to the host, once the work on a stream is done. The GPU's context must be current.
class Downloads {
public:
    explicit Downloads(bool starts_early) : starts_early_(starts_early) {}

    void read(void* host, const void* from, std::size_t bytes, CUstream stream);

private:
    void read_small(void* host, const void* from, std::size_t bytes, CUstream stream);

    bool starts_early_;
    std::mutex mutex_;
    std::uint32_t small_reads_ = 0;
    CUfunction post_ = nullptr;
    // Pinned memory that the GPU writes and the host watches.
    volatile std::uint64_t* mailbox_ = nullptr;
};

}  // namespace kiln::runtime
