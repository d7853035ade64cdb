#include "jit/nvrtc/assembler.hpp"

#include <cuda.h>
#include <dlfcn.h>
#include <nvJitLink.h>

#include <array>
#include <memory>

// The header's own names need a library as new as itself, and PyTorch may have loaded an older one.
#define KILN_NVJITLINK(function) reinterpret_cast<decltype(&function)>(symbol(#function))

namespace kiln::jit {
namespace {

void* symbol(const char* name) {
    static void* const library = dlopen(("libnvJitLink.so." + std::to_string(CUDA_VERSION / 1000)).c_str(), RTLD_LAZY);
    return library ? dlsym(library, name) : nullptr;
}

}  // namespace

bool can_assemble() { return KILN_NVJITLINK(nvJitLinkCreate) != nullptr; }

std::optional<std::string> assemble(const std::string& ptx, const std::string& architecture) {
    const std::string target = "-arch=" + architecture;
    std::array options{target.c_str(), "-no-cache"};
    nvJitLinkHandle link = nullptr;
    const bool is_refused = KILN_NVJITLINK(nvJitLinkCreate)(&link, options.size(), options.data());
    const std::unique_ptr<nvJitLinkHandle, decltype(&nvJitLinkDestroy)> owner(link ? &link : nullptr,
                                                                              KILN_NVJITLINK(nvJitLinkDestroy));
    std::size_t size = 0;
    if (is_refused ||
        KILN_NVJITLINK(nvJitLinkAddData)(link, NVJITLINK_INPUT_PTX, ptx.c_str(), ptx.size() + 1, "kernel") ||
        KILN_NVJITLINK(nvJitLinkComplete)(link) || KILN_NVJITLINK(nvJitLinkGetLinkedCubinSize)(link, &size))
        return std::nullopt;
    std::string cubin(size, '\0');
    if (KILN_NVJITLINK(nvJitLinkGetLinkedCubin)(link, cubin.data())) return std::nullopt;
    return cubin;
}

}  // namespace kiln::jit
