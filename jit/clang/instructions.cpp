// The vectoriser cannot widen a processor's own instruction. So the prelude calls functions that have no body, and each
// call, of whatever width it has become, is then replaced.

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include "jit/clang/parts.hpp"

namespace kiln::jit {
namespace {

using Builder = llvm::IRBuilder<>;

unsigned width_of(const llvm::Value* value) {
    const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
    return vector ? vector->getNumElements() : 1;
}

// Lanes that are added hold nothing.
llvm::Value* resized(Builder& builder, llvm::Value* value, unsigned width) {
    if (width_of(value) == 1) return builder.CreateVectorSplat(width, value);
    if (width == 1) return builder.CreateExtractElement(value, builder.getInt32(0));
    const unsigned kept = std::min(width, width_of(value));
    return builder.CreateShuffleVector(value, llvm::createSequentialMask(0, kept, width - kept));
}

llvm::Value* estimate_root(Builder& builder, const llvm::CallInst& call) {
    const unsigned full = 512 / call.getType()->getScalarSizeInBits();
    llvm::Value* given = resized(builder, call.getArgOperand(0), full);
    llvm::Value* estimate = builder.CreateIntrinsic(
        full == 16 ? llvm::Intrinsic::x86_avx512_rsqrt14_ps_512 : llvm::Intrinsic::x86_avx512_rsqrt14_pd_512, {},
        {given, given, builder.getInt(llvm::APInt::getAllOnes(full))});
    return resized(builder, estimate, width_of(&call));
}

llvm::Value* pick(Builder& builder, const llvm::CallInst& call) {
    llvm::Value *const table = call.getArgOperand(0), *const count = call.getArgOperand(1), *at = call.getArgOperand(2);
    llvm::Type* const word = builder.getInt32Ty();
    if (width_of(at) == 1) return builder.CreateLoad(word, builder.CreateGEP(word, table, at));
    const unsigned full = std::max(width_of(at), 8U);
    auto* const vector = llvm::FixedVectorType::get(word, full);
    llvm::Value* is_entry = builder.CreateICmpSLT(builder.CreateStepVector(vector), resized(builder, count, full));
    llvm::Value* picked = builder.CreateIntrinsic(
        full == 16 ? llvm::Intrinsic::x86_avx512_permvar_si_512 : llvm::Intrinsic::x86_avx2_permd, {},
        {builder.CreateMaskedLoad(vector, table, llvm::Align(4), is_entry), resized(builder, at, full)});
    return resized(builder, picked, width_of(at));
}

struct StandIn {
    Widening widening;
    llvm::Value* (*replacement)(Builder&, const llvm::CallInst&);
};

const std::vector<StandIn>& stand_ins() {
    static const unsigned words = __builtin_cpu_supports("avx512f") ? 16 : 8;
    static const std::vector<StandIn> all{{{"kiln_estimate_root32", "v", 16}, estimate_root},
                                          {{"kiln_estimate_root64", "v", 8}, estimate_root},
                                          {{"kiln_pick", "uuv", words}, pick}};
    return all;
}

}  // namespace

std::vector<Widening> instruction_widenings() {
    std::vector<Widening> widenings;
    for (const StandIn& stand_in : stand_ins()) widenings.push_back(stand_in.widening);
    return widenings;
}

void place_instructions(llvm::Module& module) {
    for (const StandIn& stand_in : stand_ins())
        for (llvm::Function& function : module) {
            if (!function.getName().starts_with(stand_in.widening.name)) continue;
            for (llvm::User* user : llvm::make_early_inc_range(function.users()))
                if (auto* call = llvm::dyn_cast<llvm::CallInst>(user)) {
                    Builder builder(call);
                    call->replaceAllUsesWith(stand_in.replacement(builder, *call));
                    call->eraseFromParent();
                }
        }
}

}  // namespace kiln::jit
