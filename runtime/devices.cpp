#include "runtime/devices.hpp"

#include <charconv>
#include <map>

#include "runtime/cpu/device.hpp"
#include "runtime/cpu/libraries.hpp"
#include "runtime/shared_library.hpp"

namespace kiln::runtime {
namespace {

const CudaPart& cuda_part() {
    static const auto* part = SharedLibrary(own_folder() / "kiln" / "libkiln_cuda.so",
                                            "GPUs need the CUDA toolkit, both to build kiln and to run it")
                                  .get<const CudaPart*>("kiln_cuda_part");
    return *part;
}

std::atomic<int> preferred_gpu = 0;

Device& first_gpu() { return gpu_device(preferred_gpu == 0 ? 0 : preferred_gpu % std::max(cuda_part().count(), 1)); }

Device& automatic_device() {
    static Device& chosen = []() -> Device& {
        try {
            return first_gpu();
        } catch (const expr::Error&) {
            return host_device();
        }
    }();
    return chosen;
}

std::optional<int> gpu_number(std::string_view name) {
    if (name == "cuda") return 0;
    if (!name.starts_with("cuda:")) return std::nullopt;
    int number = -1;
    const char* end = std::from_chars(&name[4] + 1, std::to_address(name.end()), number).ptr;
    return end == std::to_address(name.end()) && number >= 0 ? std::optional(number) : std::nullopt;
}

}  // namespace

void prefer_gpu(int number) { preferred_gpu = number; }

Device& host_device() {
    static auto* device = new CpuDevice(true);
    return *device;
}

Device& gpu_device(int ordinal) {
    static std::atomic<Device*> latest = nullptr;
    if (Device* known = latest; known && known->ordinal == ordinal) return *known;
    static std::mutex mutex;
    static auto* devices = new std::map<int, Device*>;
    const std::lock_guard lock(mutex);
    Device*& device = (*devices)[ordinal];
    if (!device) device = cuda_part().open(ordinal);
    return *(latest = device);
}

std::shared_ptr<Device> gpu_on_stream(void* stream) { return cuda_part().open_on_stream(stream); }

void check_device_name(std::string_view name) {
    if (name != "auto" && name != "cpu" && name != "interpreter" && !gpu_number(name))
        fail(ErrorKind::Value, "unknown device '{}'; it is auto, cpu, cuda or cuda:N", name);
}

Device& device_named(std::string_view name) {
    if (name == "cpu") return host_device();
    if (name == "cuda") return first_gpu();
    if (const auto number = gpu_number(name)) return gpu_device(*number);
    check_device_name(name);
    if (name == "auto") return automatic_device();
    static auto* interpreter = new CpuDevice(false);
    return *interpreter;
}

std::vector<Finding> survey_machine() {
    std::vector<Finding> findings{{"cpu", true, host_device().description()}};
    findings.push_back(finding("CPU compiler", [] {
        const std::string identity = cpu_compiler().identity();
        return identity.substr(0, identity.find('\n'));
    }));
    findings.push_back(finding("OpenBLAS", blas_version));
    const Finding part = finding("CUDA part", [&] {
        cuda_part().survey(findings);
        return "";
    });
    if (!part.found) findings.push_back(part);
    return findings;
}

}  // namespace kiln::runtime
