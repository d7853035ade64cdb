// A GPU. Unless a host gives its own stream, kiln works in the device's primary context and on its legacy default
// stream, as other libraries do by default, so that their work and ours stay in order.

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

#include <limits>

#include "jit/nvrtc/compiler.hpp"
#include "runtime/calls/short_list.hpp"
#include "runtime/cuda/downloads.hpp"
#include "runtime/cuda/driver.hpp"
#include "runtime/cuda/libraries.hpp"
#include "runtime/cuda/tensor_maps.hpp"
#include "runtime/cuda/uploads.hpp"
#include "runtime/devices.hpp"

namespace kiln::runtime {
namespace {

std::atomic<bool> is_forked_child = false;

void start_driver() {
    if (is_forked_child)
        fail(ErrorKind::Device,
             "a process cannot use the GPU after it was forked from one that did; start it with spawn or exec, or use "
             "the CPU");
    static const int watching = pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
    static_cast<void>(watching);
    KILN_CU(cuInit, 0);
}

int gpu_count() {
    start_driver();
    int count = 0;
    KILN_CU(cuDeviceGetCount, &count);
    return count;
}

int attribute(int ordinal, CUdevice_attribute which) {
    int value = 0;
    KILN_CU(cuDeviceGetAttribute, &value, which, ordinal);
    return value;
}

int architecture(int ordinal) {
    return 10 * attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
           attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

std::string describe_gpu(int ordinal) {
    std::array<char, 256> model{};
    std::size_t bytes = 0;
    KILN_CU(cuDeviceGetName, model.data(), int(model.size()), ordinal);
    KILN_CU(cuDeviceTotalMem, &bytes, ordinal);
    return fmt::format("{}, {:.0f} GB, compute capability {:.1f}", model.data(), double(bytes) / 1e9,
                       architecture(ordinal) / 10.0);
}

CUresult start(CUfunction function, const CUlaunchConfig& config, const jit::Launch& launch, Slot* arguments) {
    std::vector<TensorMaps> maps;
    for (const auto& tiling : launch.tilings)
        maps.push_back(tensor_maps(reinterpret_cast<char*>(arguments[tiling.input].words[0]), tiling));
    ShortList<void*, 32> parameters;
    void** const first = parameters.extend(launch.arguments.size() + maps.size());
    void** next = first;
    for (Slot& argument : std::span(arguments, launch.arguments.size())) *next++ = &argument;
    for (TensorMaps& each : maps) *next++ = &each;
    return KILN_DRIVER(cuLaunchKernelEx)(&config, function, first, nullptr);
}

class CudaDevice final : public Device {
public:
    // The driver's pool takes over from the free lists where its microsecond no longer shows.
    explicit CudaDevice(int number, CUcontext context = nullptr)
        : Device(fmt::format("cuda:{}", number), std::size_t{256} << 20), libraries_(*this) {
        if (const int count = gpu_count(); number >= count)
            fail(ErrorKind::Device, "there is no cuda:{}; this machine has {} GPU{}", number, count,
                 count == 1 ? "" : "s");
        int version = 0;
        KILN_CU(cuDriverGetVersion, &version);
        if (version / 1000 < CUDA_VERSION / 1000)
            fail(ErrorKind::Device, "the GPU's driver is too old: {}", cuda_versions());
        ordinal = number;
        is_watched = std::getenv("NVTX_INJECTION64_PATH") != nullptr;
        target = {.gpu = true,
                  .facts = {.capability = architecture(number),
                            .multiprocessors = attribute(number, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                            .shared_bytes = attribute(number, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
                            .cache_bytes = attribute(number, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)}};
        downloads_.emplace(target.can_start_early());
        compiler_ = jit::make_nvrtc_compiler(architecture(number));
        context_ = context;
        is_hosts_ = context != nullptr;
        if (!is_hosts_) KILN_CU(cuDevicePrimaryCtxRetain, &context_, number);
        const Visit visit(*this);
        CUmemPoolProps properties{};
        properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
        properties.location.id = number;
        KILN_CU(cuMemPoolCreate, &pool_, &properties);
        // By default a pool gives its memory back at every wait, and the next allocation costs 100 microseconds.
        cuuint64_t kept = std::numeric_limits<cuuint64_t>::max();
        KILN_CU(cuMemPoolSetAttribute, pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept);
    }

    void zero(void* to, std::size_t bytes) override { KILN_CU(cuMemsetD8Async, device_address(to), 0, bytes, queue()); }
    void copy(void* to, const void* from, std::size_t bytes) override {
        KILN_CU(cuMemcpyDtoDAsync, device_address(to), device_address(from), bytes, queue());
    }
    void upload(void* to, const void* host, std::size_t bytes) override { uploads_.write(to, host, bytes, queue()); }
    void download(void* host, const void* from, std::size_t bytes) override {
        downloads_->read(host, from, bytes, queue());
    }
    void synchronize() override { KILN_CU(cuStreamSynchronize, queue()); }

    std::function<bool()> mark() override {
        return [event = recorded_event(queue())] {
            const CUresult result = KILN_DRIVER(cuEventQuery)(event.get());
            if (result != CUDA_ERROR_NOT_READY) check_driver(result, "cuEventQuery");
            return result == CUDA_SUCCESS;
        };
    }

    // A copy needs no free multiprocessor.
    void set_at_once(void* word, std::int64_t value) override {
        const std::lock_guard lock(urgent_mutex_);
        *static_cast<std::int64_t*>(urgent_word_) = value;
        KILN_CU(cuMemcpyHtoDAsync, device_address(word), urgent_word_, sizeof value, urgent_stream_);
        KILN_CU(cuStreamSynchronize, urgent_stream_);
    }

    void prepare_to_stop() override {
        const std::lock_guard lock(urgent_mutex_);
        if (!urgent_stream_) KILN_CU(cuStreamCreate, &urgent_stream_, CU_STREAM_NON_BLOCKING);
        if (!urgent_word_) KILN_CU(cuMemHostAlloc, &urgent_word_, sizeof(std::int64_t), 0);
    }

    void order_before(void* other) override { order_streams(queue(), static_cast<CUstream>(other)); }

    Kernel load(const std::string& binary) override {
        CUmodule module = nullptr;
        KILN_CU(cuModuleLoadData, &module, binary.data());
        const std::shared_ptr<void> code(module, [this, module](void*) {
            while_releasing([&] {
                KILN_DRIVER(cuStreamSynchronize)(queue());
                KILN_DRIVER(cuModuleUnload)(module);
            });
        });
        CUfunction function = nullptr;
        KILN_CU(cuModuleGetFunction, &function, module, "kernel");
        int declared = 0;
        KILN_CU(cuFuncGetAttribute, &declared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
        KILN_CU(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                int(target.facts.shared_bytes) - declared);
        return {function, code};
    }

    void launch(const Kernel& kernel, const jit::Launch& launch, Slot* arguments, int) override {
        if (launch.count > std::numeric_limits<int>::max())
            fail(ErrorKind::Limit, "a kernel would need {} blocks, past CUDA's limit", launch.count);
        const auto &blocks = launch.more_blocks, &threads = launch.more_threads;
        if (launch.count * blocks[0] * blocks[1] == 0) return;
        if (launch.shared_bytes > target.facts.shared_bytes)
            fail(ErrorKind::Limit, "{} asks for {} bytes of shared memory, and this GPU gives a block {}",
                 launch.description, launch.shared_bytes, target.facts.shared_bytes);
        const CUlaunchConfig config{.gridDimX = unsigned(launch.count),
                                    .gridDimY = unsigned(blocks[0]),
                                    .gridDimZ = unsigned(blocks[1]),
                                    .blockDimX = unsigned(launch.size),
                                    .blockDimY = unsigned(threads[0]),
                                    .blockDimZ = unsigned(threads[1]),
                                    .sharedMemBytes = unsigned(launch.shared_bytes),
                                    .hStream = queue(),
                                    .attrs = &early_start,
                                    .numAttrs = launch.starts_early ? 1U : 0U};
        const CUresult result = start(static_cast<CUfunction>(kernel.entry), config, launch, arguments);
        if (result != CUDA_SUCCESS) raise_driver_error(result, launch.description.c_str());
    }

    void call_library(NodeRef node, const Operands& operands, const Operands& results, const jit::Target& wanted,
                      int) override {
        libraries_.call(node, operands, results, wanted.fast_maths);
    }

    const jit::Compiler* compiler() override { return compiler_.get(); }
    std::string description() override { return describe_gpu(ordinal); }

    // Tensors may outlive the host's stream, and are then freed on the default one.
    void leave_stream() noexcept {
        while_releasing([&] { KILN_DRIVER(cuStreamSynchronize)(queue()); });
        stream = nullptr;
    }

private:
    CUstream queue() const { return static_cast<CUstream>(stream); }

    void begin_range(const char* name) override { nvtxRangePushA(name); }
    void end_range() noexcept override { nvtxRangePop(); }

    bool enter() override {
        if (is_forked_child) start_driver();
        CUcontext current = nullptr;
        KILN_CU(cuCtxGetCurrent, &current);
        // A thread with no context keeps ours, which spares its later calls the switch.
        if (current == nullptr && !is_hosts_) KILN_CU(cuCtxSetCurrent, current = context_);
        if (current == context_) return false;
        KILN_CU(cuCtxPushCurrent, context_);
        return true;
    }

    void leave() noexcept override { KILN_DRIVER(cuCtxPopCurrent)(nullptr); }

    // Releasing cannot report a failure, and at exit the driver may be gone already.
    template <class Work>
    void while_releasing(Work work) noexcept {
        if (is_forked_child || KILN_DRIVER(cuCtxPushCurrent)(context_) != CUDA_SUCCESS) return;
        work();
        leave();
    }

    void* acquire(std::size_t bytes) override {
        CUdeviceptr block = 0;
        CUresult result = KILN_DRIVER(cuMemAllocFromPoolAsync)(&block, bytes, pool_, queue());
        if (result == CUDA_ERROR_OUT_OF_MEMORY) {
            synchronize();
            KILN_CU(cuMemPoolTrimTo, pool_, 0);
            result = KILN_DRIVER(cuMemAllocFromPoolAsync)(&block, bytes, pool_, queue());
        }
        if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
        check_driver(result, "cuMemAllocFromPoolAsync");
        return reinterpret_cast<void*>(block);
    }

    std::size_t free_bytes() override {
        std::size_t free = 0, total = 0;
        KILN_CU(cuMemGetInfo, &free, &total);
        return free;
    }

    void give_back(void* block, std::size_t) noexcept override {
        while_releasing([&] { KILN_DRIVER(cuMemFreeAsync)(device_address(block), queue()); });
    }

    CUcontext context_ = nullptr;
    bool is_hosts_ = false;
    CUmemoryPool pool_ = nullptr;
    std::unique_ptr<jit::Compiler> compiler_;
    CudaLibraries libraries_;
    std::optional<Downloads> downloads_;
    Uploads uploads_;
    std::mutex urgent_mutex_;
    CUstream urgent_stream_ = nullptr;
    void* urgent_word_ = nullptr;
};

// Devices are never destroyed, so one whose runtime has ended waits for the next stream of its context.
std::shared_ptr<Device> open_on_stream(void* stream) {
    static std::mutex mutex;
    static auto* idle = new std::multimap<unsigned long long, CudaDevice*>;
    start_driver();
    CUcontext context = nullptr;
    unsigned long long identity = 0;
    KILN_CU(cuStreamGetCtx, static_cast<CUstream>(stream), &context);
    KILN_CU(cuCtxGetId, context, &identity);
    CUdevice number = 0;
    KILN_CU(cuCtxPushCurrent, context);
    KILN_CU(cuCtxGetDevice, &number);
    KILN_CU(cuCtxPopCurrent, nullptr);
    const std::lock_guard lock(mutex);
    const auto reused = idle->extract(identity);
    CudaDevice* device = reused ? reused.mapped() : new CudaDevice(number, context);
    device->stream = stream;
    return {device, [identity](CudaDevice* ended) {
                ended->leave_stream();
                const std::lock_guard held(mutex);
                idle->emplace(identity, ended);
            }};
}

void survey(std::vector<Finding>& findings) {
    findings.push_back(finding("GPU compiler", [] {
        const std::string identity = jit::make_nvrtc_compiler(90)->identity();
        return identity.substr(0, identity.find(" --"));
    }));
    survey_cuda_libraries(findings);
    int count = 0;
    findings.push_back(finding("GPU driver", [&] {
        count = gpu_count();
        return cuda_versions();
    }));
    for (int ordinal = 0; ordinal < count; ++ordinal)
        findings.push_back(finding(fmt::format("cuda:{}", ordinal), [&] { return describe_gpu(ordinal); }));
}

}  // namespace
}  // namespace kiln::runtime

extern "C" __attribute__((visibility("default"))) const kiln::runtime::CudaPart kiln_cuda_part{
    kiln::runtime::gpu_count,
    [](int ordinal) -> kiln::runtime::Device* { return new kiln::runtime::CudaDevice(ordinal); },
    kiln::runtime::open_on_stream, kiln::runtime::survey};
