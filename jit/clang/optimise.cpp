#include <dlfcn.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/LoopUtils.h>

#include <deque>

#include "expr/error.hpp"
#include "jit/clang/parts.hpp"

namespace kiln::jit {
namespace {

// Kernels promise that their lanes are independent. That is false of a temporary that is still in memory, which all the
// lanes of a vector would share, so a loop with one loses the promise.
struct GuardTemporaries : llvm::PassInfoMixin<GuardTemporaries> {
    llvm::PreservedAnalyses run(llvm::Function& function, llvm::FunctionAnalysisManager& analyses) {
        const llvm::LoopInfo& loops = analyses.getResult<llvm::LoopAnalysis>(function);
        for (llvm::BasicBlock& block : function) {
            const llvm::Loop* loop = loops.getLoopFor(&block);
            if (!loop) continue;
            for (llvm::Instruction& instruction : block) {
                if (!llvm::isa<llvm::StoreInst>(instruction)) continue;
                const llvm::Value* place = llvm::getLoadStorePointerOperand(&instruction);
                if (llvm::isa<llvm::AllocaInst>(llvm::getUnderlyingObject(place)) &&
                    loop->isLoopInvariant(place->stripInBoundsConstantOffsets()))
                    instruction.setMetadata(llvm::LLVMContext::MD_access_group, nullptr);
            }
        }
        return llvm::PreservedAnalyses::all();
    }
};

// A long formula is one chain of latencies; several vectors at a time fill the gaps in it. If they were wider together
// than the lanes, only the loop's scalar remainder would run.
struct InterleaveLanes : llvm::PassInfoMixin<InterleaveLanes> {
    llvm::PreservedAnalyses run(llvm::Function& function, llvm::FunctionAnalysisManager& analyses) {
        const std::uint64_t vector_bits = analyses.getResult<llvm::TargetIRAnalysis>(function)
                                              .getRegisterBitWidth(llvm::TargetTransformInfo::RGK_FixedWidthVector)
                                              .getFixedValue();
        for (llvm::Loop* loop : analyses.getResult<llvm::LoopAnalysis>(function).getLoopsInPreorder()) {
            if (!llvm::getBooleanLoopAttribute(loop, "llvm.loop.vectorize.enable")) continue;
            // The vectoriser fills a register with the widest of these.
            std::uint64_t widest = 8;
            bool has_float = false, has_double = false;
            for (llvm::BasicBlock* block : loop->blocks())
                for (llvm::Instruction& instruction : *block) {
                    has_float |= instruction.getType()->isFloatTy();
                    has_double |= instruction.getType()->isDoubleTy();
                    if (llvm::getLoadStorePointerOperand(&instruction))
                        widest = std::max<std::uint64_t>(widest,
                                                         llvm::getLoadStoreType(&instruction)->getScalarSizeInBits());
                }
            const unsigned lanes =
                analyses.getResult<llvm::ScalarEvolutionAnalysis>(function).getSmallConstantTripCount(loop);
            unsigned vectors = std::clamp<unsigned>(lanes * widest / std::max(vector_bits, widest), 1, 4);
            // A few 64-bit integers should not halve the width of float32 arithmetic.
            if (widest == 64 && has_float && !has_double && vectors > 1) {
                llvm::addStringMetadataToLoop(loop, "llvm.loop.vectorize.width", vector_bits / 32);
                vectors /= 2;
            }
            llvm::addStringMetadataToLoop(loop, "llvm.loop.interleave.count", vectors);
        }
        return llvm::PreservedAnalyses::all();
    }
};

// A vector that straddles two cache lines costs two accesses.
void align_arrays(llvm::Module& module) {
    const llvm::Align cache_line(64);
    for (llvm::Function& function : module)
        for (llvm::Instruction& instruction : llvm::instructions(function))
            if (auto* array = llvm::dyn_cast<llvm::AllocaInst>(&instruction);
                array && array->getAllocatedType()->isArrayTy())
                array->setAlignment(std::max(array->getAlign(), cache_line));
}

// The functions that have wide forms. LLVM's own table of libmvec lacks AVX-512 and most functions.
class VectorMaths {
public:
    VectorMaths() : library(dlopen("libmvec.so.1", RTLD_NOW | RTLD_LOCAL)) {
#ifdef __x86_64__
        for (const char* name :
             {"exp",  "exp2", "expm1", "log",  "log2", "log10", "log1p", "sin",   "cos", "tan",  "asin",
              "acos", "atan", "sinh",  "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc", "cbrt"})
            add(name, "v");
        for (const char* name : {"pow", "atan2", "hypot"}) add(name, "vv");
        for (const auto& [name, operands, most_lanes] : instruction_widenings())
            for (unsigned width = 2; width <= most_lanes; width *= 2)
                widen(name, fmt::format("{}_x{}", name, width), width, operands);
#endif
    }

    void* library;
    std::vector<llvm::VecDesc> table;

private:
    void add(const std::string& name, const std::string& operands) {
        const std::tuple<char, unsigned, bool> sets[] = {{'b', 128, true},
                                                         {'d', 256, __builtin_cpu_supports("avx2")},
                                                         {'e', 512, __builtin_cpu_supports("avx512f")}};
        for (const auto& [letter, bits, supported] : sets) {
            for (const unsigned size : {32U, 64U}) {
                const unsigned width = bits / size;
                const std::string scalar = size == 32 ? name + "f" : name;
                const std::string vector = fmt::format("_ZGV{}N{}{}_{}", letter, width, operands, scalar);
                if (!supported || !library || !dlsym(library, vector.c_str())) continue;
                for (const std::string& called : {scalar, fmt::format("llvm.{}.f{}", name, size)})
                    widen(called, vector, width, operands);
            }
        }
    }

    void widen(const std::string& scalar, const std::string& vector, unsigned width, const std::string& operands) {
        table.emplace_back(keep(scalar), keep(vector), llvm::ElementCount::getFixed(width), false,
                           keep(fmt::format("_ZGV_LLVM_N{}{}", width, operands)));
    }

    const std::string& keep(std::string text) { return names_.emplace_back(std::move(text)); }

    std::deque<std::string> names_;
};

const VectorMaths& vector_maths() {
    static const VectorMaths instance;
    return instance;
}

}  // namespace

std::string load_vector_maths() { return fmt::format("{} vector functions", vector_maths().table.size()); }
void* vector_maths_library() { return vector_maths().library; }

void optimise(llvm::Module& module, llvm::TargetMachine& machine, bool in_full) {
    llvm::TargetLibraryInfoImpl library(machine.getTargetTriple());
    library.addVectorizableFunctions(vector_maths().table);
    llvm::LoopAnalysisManager loops;
    llvm::FunctionAnalysisManager functions;
    llvm::CGSCCAnalysisManager call_graphs;
    llvm::ModuleAnalysisManager modules;
    llvm::PassBuilder builder(&machine);
    functions.registerPass([&] { return llvm::TargetLibraryAnalysis(library); });
    builder.registerModuleAnalyses(modules);
    builder.registerCGSCCAnalyses(call_graphs);
    builder.registerFunctionAnalyses(functions);
    builder.registerLoopAnalyses(loops);
    builder.crossRegisterProxies(loops, functions, call_graphs, modules);
    builder.registerPipelineParsingCallback(
        [](llvm::StringRef name, llvm::FunctionPassManager& own, llvm::ArrayRef<llvm::PassBuilder::PipelineElement>) {
            if (name != "kiln-prepare-lanes") return false;
            own.addPass(GuardTemporaries());
            own.addPass(InterleaveLanes());
            return true;
        });
    builder.registerVectorizerStartEPCallback(
        [](llvm::FunctionPassManager& own, llvm::OptimizationLevel) { own.addPass(GuardTemporaries()); });
    llvm::ModulePassManager passes;
    llvm::cantFail(builder.parsePassPipeline(passes, in_full ? "default<O3>" : quick_passes));
    passes.run(module, modules);
    place_instructions(module);
    align_arrays(module);
}

}  // namespace kiln::jit
