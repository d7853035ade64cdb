#pragma once

// The LLVM part's files meet here, so that only one of them includes Clang's slow headers.

#include <memory>
#include <string>
#include <vector>

namespace llvm {
class LLVMContext;
class Module;
class TargetMachine;
}  // namespace llvm

namespace kiln::jit {

// Kernels arrive with their loops already in shape, so this much of -O2 is enough, in a fraction of its time.
inline constexpr const char* quick_passes =
    "always-inline,globaldce,function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,"
    "loop-mssa(loop-rotate,licm),loop(loop-unroll-full),sroa,early-cse<memssa>,"
    "simplifycfg,instcombine<no-verify-fixpoint>,inject-tli-mappings,kiln-prepare-lanes,loop-vectorize,"
    "instcombine<no-verify-fixpoint>,simplifycfg,early-cse,loop-mssa(licm))";

// `arguments` are those of `clang -cc1`.
std::unique_ptr<llvm::Module> translate(const std::string& source, const std::vector<std::string>& arguments,
                                        llvm::LLVMContext& context);
void optimise(llvm::Module& module, llvm::TargetMachine& machine, bool in_full);
// Loads the C library's vector maths. Says how many it found, on which generated code depends.
std::string load_vector_maths();
void* vector_maths_library();

// A function of the prelude that stands for an instruction. Each operand is a vector, 'v', or the same in all lanes,
// 'u'.
struct Widening {
    std::string name, operands;
    unsigned most_lanes;
};
std::vector<Widening> instruction_widenings();
void place_instructions(llvm::Module& module);

}  // namespace kiln::jit
