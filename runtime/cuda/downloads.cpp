#include "runtime/cuda/downloads.hpp"

#include <cstring>
#include <memory>

namespace kiln::runtime {
namespace {

constexpr std::size_t most_small_bytes = 256, least_large_bytes = 4 << 20;
// Loading the kernel below pays only in a program that reads often.
constexpr std::uint32_t reads_before_posting = 4;

// Each thread posts four bytes with the read's number beside them, so that no fence is needed.
constexpr const char* post_source = R"(
.version 7.8
.target {}
.address_size 64
.visible .entry post(.param .u64 from, .param .u64 to, .param .u32 number) {{
    .reg .b32 thread, word, stamp;
    .reg .b64 source, target, both;
    mov.u32 thread, %tid.x;
    ld.param.u64 source, [from];
    ld.param.u64 target, [to];
    ld.param.u32 stamp, [number];
    mad.wide.u32 source, thread, 4, source;
    mad.wide.u32 target, thread, 8, target;
    {}
    ld.volatile.u32 word, [source];
    mov.b64 both, {{word, stamp}};
    st.volatile.u64 [target], both;
    ret;
}})";

}  // namespace

std::shared_ptr<CUevent_st> recorded_event(CUstream stream) {
    CUevent event = nullptr;
    KILN_CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    const std::shared_ptr<CUevent_st> owned(event, [](CUevent done) { KILN_DRIVER(cuEventDestroy)(done); });
    KILN_CU(cuEventRecord, event, stream);
    return owned;
}

void order_streams(CUstream earlier, CUstream later) {
    KILN_CU(cuStreamWaitEvent, later, recorded_event(earlier).get(), 0);
}

void Downloads::read(void* host, const void* from, std::size_t bytes, CUstream stream) {
    if (bytes > 0 && bytes <= most_small_bytes && (bytes | device_address(from)) % 4 == 0 && !stream) {
        const std::unique_lock lock(mutex_, std::try_to_lock);
        if (lock && ++small_reads_ > reads_before_posting) return read_small(host, from, bytes, stream);
    }
    // A long copy goes on a stream of its own, so that other threads' kernels can run meanwhile.
    std::shared_ptr<void> aside;
    if (bytes >= least_large_bytes) {
        const CUstream main = stream;
        KILN_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
        aside.reset(stream, [stream](void*) { KILN_DRIVER(cuStreamDestroy)(stream); });
        order_streams(main, stream);
    }
    KILN_CU(cuMemcpyDtoHAsync, host, device_address(from), bytes, stream);
    KILN_CU(cuStreamSynchronize, stream);
}

// A kernel follows the one before it sooner than the copy engine does.
void Downloads::read_small(void* host, const void* from, std::size_t bytes, CUstream stream) {
    if (!post_) {
        void* pinned = nullptr;
        CUmodule module = nullptr;
        KILN_CU(cuMemHostAlloc, &pinned, 2 * most_small_bytes, CU_MEMHOSTALLOC_DEVICEMAP);
        mailbox_ = static_cast<std::uint64_t*>(std::memset(pinned, 0, 2 * most_small_bytes));
        const std::string source =
            fmt::format(post_source, starts_early_ ? "sm_90" : "sm_50", starts_early_ ? "griddepcontrol.wait;" : "");
        KILN_CU(cuModuleLoadData, &module, source.c_str());
        KILN_CU(cuModuleGetFunction, &post_, module, "post");
    }
    void* parameters[] = {&from, &mailbox_, &small_reads_};
    const CUlaunchConfig config{1, 1, 1, unsigned(bytes / 4), 1, 1, 0, stream, &early_start, starts_early_ ? 1U : 0U};
    KILN_CU(cuLaunchKernelEx, &config, post_, parameters, nullptr);
    for (std::size_t word = 0; word < bytes / 4; ++word) {
        // After long work, or a failure, the driver is left to wait and to report.
        for (int looks = 0; looks < 200'000 && mailbox_[word] >> 32 != small_reads_; ++looks) {
        }
        if (mailbox_[word] >> 32 != small_reads_) KILN_CU(cuStreamSynchronize, stream);
        const auto value = std::uint32_t(mailbox_[word]);
        std::memcpy(static_cast<char*>(host) + 4 * word, &value, 4);
    }
    for (std::size_t word = 0; word < bytes / 4; ++word) mailbox_[word] = 0;
}

}  // namespace kiln::runtime
