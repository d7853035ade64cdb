#include <future>

#include "runtime/cuda/driver.hpp"
#include "support/support.hpp"

namespace {

// Holds up a stream while it lives, or for half a minute.
struct Blockade {
    explicit Blockade(CUstream stream) : stream(stream) {
        KILN_CU(
            cuLaunchHostFunc, stream,
            [](void* own) { static_cast<Blockade*>(own)->lifted.wait_for(std::chrono::seconds(30)); }, this);
    }
    ~Blockade() {
        lift.set_value();
        KILN_DRIVER(cuStreamSynchronize)(stream);
    }

    CUstream stream;
    std::promise<void> lift;
    std::future<void> lifted = lift.get_future();
};

}  // namespace

TEST_CASE("a runtime on the host's stream and context waits for no other stream", "[device]") {
    if (!support::runtime().device().starts_with("cuda")) return;
    CUcontext context = nullptr, current = nullptr;
    CUstream stream = nullptr;
    const bool is_own_context = GENERATE(false, true);
    if (is_own_context) {
        kiln::runtime::cuda_driver().get<CUresult (*)(CUcontext*, unsigned, CUdevice)>("cuCtxCreate_v2")(&context, 0,
                                                                                                         0);
    } else {
        KILN_CU(cuDevicePrimaryCtxRetain, &context, 0);
        KILN_CU(cuCtxPushCurrent, context);
    }
    KILN_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    kiln::Value kept;
    {
        const kiln::Runtime runtime({.cuda_stream = stream});
        const kiln::Function work =
            runtime.function("lambda x: sum(sort(x @ x, 1)) + cumsum(x)[-1] + abs(fft(x))[0, 0]");
        const kiln::Tensor x = runtime.tensor(std::vector(10'000, 1.0), {100, 100});
        CHECK(work(x).as_float() == 1'010'100);
        {
            const Blockade blockade(CU_STREAM_LEGACY);
            CHECK(work(x).as_float() == 1'010'100);
            CHECK(KILN_DRIVER(cuStreamQuery)(CU_STREAM_LEGACY) == CUDA_ERROR_NOT_READY);
        }
        kept = work(x);
        CHECK(support::runtime().eval("x + 1", {{"x", kept}}).as_float() == 1'010'101);
    }
    KILN_CU(cuStreamDestroy, stream);
    CHECK(kept.as_float() == 1'010'100);
    KILN_CU(cuCtxPopCurrent, &current);
    CHECK(current == context);
}
