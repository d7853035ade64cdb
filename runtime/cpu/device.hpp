#pragma once

#include "expr/cpp/front_end.hpp"
#include "runtime/device.hpp"

namespace kiln::runtime {

class CpuDevice final : public Device {
public:
    // Without `compiles`, or without the LLVM part, formulas are interpreted.
    explicit CpuDevice(bool compiles);

    void zero(void* to, std::size_t bytes) override;
    void copy(void* to, const void* from, std::size_t bytes) override;
    Kernel load(const std::string& binary) override;
    void launch(const Kernel& kernel, const jit::Launch& launch, Slot* arguments, int workers) override;
    void call_library(NodeRef node, const Operands& operands, const Operands& results, const jit::Target& target,
                      int workers) override;
    const jit::Compiler* compiler() override;
    std::string description() override;

private:
    void* acquire(std::size_t bytes) override;
    std::size_t free_bytes() override;
    void give_back(void* block, std::size_t bytes) noexcept override;

    bool compiles_;
};

// Each loads the LLVM part, or throws why it cannot.
const jit::CpuCompiler& cpu_compiler();
const expr::CppFrontEnd& cpp_front_end();

}  // namespace kiln::runtime
