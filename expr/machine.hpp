#pragma once

// What tracing may ask about the device that a formula will run on.

#include <cstdint>

namespace kiln::expr {

// Which source of a raw kernel can be compiled.
enum class Dialect : std::uint8_t { None, Cpu, Cuda };

struct GpuFacts {
    // 90 for compute capability 9.0.
    std::int64_t capability = 0;
    std::int64_t multiprocessors = 0;
    // The most shared memory that a block can have, and the size of the L2 cache.
    std::int64_t shared_bytes = 0;
    std::int64_t cache_bytes = 0;
};

struct Machine {
    Dialect dialect = Dialect::None;
    GpuFacts gpu = {};
};

}  // namespace kiln::expr
