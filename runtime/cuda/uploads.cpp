#include "runtime/cuda/uploads.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/cuda/downloads.hpp"

namespace kiln::runtime {
namespace {

constexpr std::size_t least_staged_bytes = 2 << 20, stage_bytes = 8 << 20;

}  // namespace

void Uploads::write(void* to, const void* host, std::size_t bytes, CUstream stream) {
    // The driver reads a little pageable memory at once, but pinned memory only in its turn.
    if (bytes < least_staged_bytes) {
        CUpointer_attribute asked = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
        unsigned is_pinned = 0;
        void* answer = &is_pinned;
        KILN_CU(cuPointerGetAttributes, 1, &asked, &answer, device_address(host));
        KILN_CU(cuMemcpyHtoDAsync, device_address(to), host, bytes, stream);
        if (is_pinned != 0) KILN_CU(cuStreamSynchronize, stream);
        return;
    }
    const std::lock_guard lock(mutex_);
    if (!aside_) KILN_CU(cuStreamCreate, &aside_, CU_STREAM_NON_BLOCKING);
    for (std::size_t done = 0; done < bytes; done += stage_bytes) {
        Stage& stage = stages_.at(next_++ % stages_.size());
        if (!stage.pinned) KILN_CU(cuMemHostAlloc, &stage.pinned, stage_bytes, 0);
        if (!stage.landing) KILN_CU(cuMemAlloc, &stage.landing, stage_bytes);
        if (!stage.emptied) KILN_CU(cuEventCreate, &stage.emptied, CU_EVENT_DISABLE_TIMING);
        const std::size_t piece = std::min(stage_bytes, bytes - done);
        KILN_CU(cuEventSynchronize, stage.emptied);
        std::memcpy(stage.pinned, static_cast<const char*>(host) + done, piece);
        KILN_CU(cuMemcpyHtoDAsync, stage.landing, stage.pinned, piece, aside_);
        order_streams(aside_, stream);
        KILN_CU(cuMemcpyDtoDAsync, device_address(to) + done, stage.landing, piece, stream);
        KILN_CU(cuEventRecord, stage.emptied, stream);
    }
}

}  // namespace kiln::runtime
