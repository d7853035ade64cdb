#include "runtime/cpu/device.hpp"

#include <sys/mman.h>

#include <cstring>

#include "expr/graph/routines.hpp"
#include "runtime/cpu/libraries.hpp"
#include "runtime/cpu/memory.hpp"
#include "runtime/cpu/workers.hpp"
#include "runtime/shared_library.hpp"

namespace kiln::runtime {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20;
// Asking what is available takes as long as filling a smaller block.
constexpr std::size_t least_checked_bytes = std::size_t{64} << 20;

SharedLibrary llvm_part(const std::string& without) {
    return {own_folder() / "kiln" / "libkiln_llvm.so",
            without + " until kiln is built with clang-19, llvm-19-dev, libclang-19-dev and libclang-cpp19-dev"};
}

}  // namespace

const jit::CpuCompiler& cpu_compiler() {
    static const auto* compiler = llvm_part("formulas on the CPU are interpreted, slowly,")
                                      .get<jit::CpuCompiler* (*)()>("kiln_make_cpu_compiler")();
    return *compiler;
}

const expr::CppFrontEnd& cpp_front_end() {
    static const auto* front_end =
        llvm_part("C++ lambdas cannot be read").get<const expr::CppFrontEnd*>("kiln_cpp_front_end");
    return *front_end;
}

// Fresh pages cost more to fault in than a kernel takes to fill them, so freed blocks are kept.
CpuDevice::CpuDevice(bool compiles)
    : Device(compiles ? "cpu" : "interpreter", std::min(physical_memory() / 8, std::size_t{2} << 30)),
      compiles_(compiles) {}

void* CpuDevice::acquire(std::size_t bytes) {
    // The kernel would grant more, and then end the process when it is touched.
    if (bytes >= least_checked_bytes && bytes > available_memory()) return nullptr;
    void* block = nullptr;
    const bool is_large = bytes >= 2 * huge_page;
    if (posix_memalign(&block, is_large ? huge_page : 64, bytes) != 0) return nullptr;
    if (is_large) madvise(block, bytes, MADV_HUGEPAGE);
    return block;
}

std::size_t CpuDevice::free_bytes() { return available_memory(); }
void CpuDevice::give_back(void* block, std::size_t) noexcept { std::free(block); }
void CpuDevice::zero(void* to, std::size_t bytes) { std::memset(to, 0, bytes); }
void CpuDevice::copy(void* to, const void* from, std::size_t bytes) { std::memcpy(to, from, bytes); }

const jit::Compiler* CpuDevice::compiler() {
    if (!compiles_) return nullptr;
    static const jit::Compiler* const found = []() -> const jit::Compiler* {
        try {
            return &cpu_compiler();
        } catch (const expr::Error&) {
            return nullptr;
        }
    }();
    return found;
}

std::string CpuDevice::description() {
    return fmt::format("{} cores, {:.1f} GB", core_count(), double(physical_memory()) / 1e9);
}

Kernel CpuDevice::load(const std::string& binary) {
    jit::CpuKernel entry = nullptr;
    std::shared_ptr<void> code = cpu_compiler().load(binary, entry);
    return {reinterpret_cast<void*>(entry), std::move(code)};
}

void CpuDevice::launch(const Kernel& kernel, const jit::Launch& launch, Slot* arguments, int workers) {
    const auto entry = reinterpret_cast<jit::CpuKernel>(kernel.entry);
    parallel_for(
        launch.count, launch.size, workers,
        [=](std::int64_t first, std::int64_t last) { entry(arguments, first, last); },
        launch.allows_any_order ? Order::Any : Order::Rising);
}

void CpuDevice::call_library(NodeRef node, const Operands& operands, const Operands& results, const jit::Target&,
                             int workers) {
    switch (expr::routine_of(node)) {
    case expr::Routine::Sort: return sort_on_cpu(node->dtype, operands[0], results, workers);
    case expr::Routine::Fft: return transform_on_cpu(node, operands[0], results[0], workers);
    default: return call_blas(node, operands, results, workers);
    }
}

}  // namespace kiln::runtime
