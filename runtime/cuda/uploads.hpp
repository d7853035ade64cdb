#pragma once

#include <array>
#include <mutex>

#include "runtime/cuda/driver.hpp"

namespace kiln::runtime {

// Copies from the host to one GPU, in order with the work on a stream. The GPU's context must be current.
class Uploads {
public:
    // Returns once `host` has been read. A large copy does not wait for the stream's earlier work.
    void write(void* to, const void* host, std::size_t bytes, CUstream stream);

private:
    // A piece goes to pinned memory, from there to a landing place on the GPU, and on when its turn comes.
    struct Stage {
        void* pinned = nullptr;
        CUdeviceptr landing = 0;
        CUevent emptied = nullptr;
    };

    std::mutex mutex_;
    CUstream aside_ = nullptr;
    std::array<Stage, 8> stages_;
    std::size_t next_ = 0;
};

}  // namespace kiln::runtime
