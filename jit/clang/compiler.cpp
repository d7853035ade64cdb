// The LLVM part: Clang in this process, and ORC to load what it makes.

#include "jit/compiler.hpp"

#include <dlfcn.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/DiagnosticHandler.h>
#include <llvm/Support/TargetSelect.h>

#include <atomic>

#include "expr/error.hpp"
#include "jit/clang/parts.hpp"

namespace kiln::jit {
namespace {

namespace orc = llvm::orc;

template <class T>
T checked(llvm::Expected<T> result) {
    if (!result) expr::fail(expr::ErrorKind::Internal, "LLVM failed: {}", llvm::toString(result.takeError()));
    return std::move(*result);
}

// A lane loop that cannot be vectorised is only slower, and no concern of the user's.
struct Quiet : llvm::DiagnosticHandler {
    bool handleDiagnostics(const llvm::DiagnosticInfo&) override { return true; }
};

// Slower than a load for each lane: AMD's, and those of Intel's whose microcode guards against gather data sampling.
bool gathers_slowly(std::string_view processor) {
    const auto families = {"znver", "skylake", "cascadelake", "cooperlake", "icelake", "tigerlake", "rocketlake"};
    return std::ranges::any_of(families, [&](const char* family) { return processor.starts_with(family); });
}

class Clang final : public CpuCompiler {
public:
    Clang() : host_(checked(orc::JITTargetMachineBuilder::detectHost())) {
        host_.setRelocationModel(llvm::Reloc::PIC_)
            .setCodeModel(llvm::CodeModel::Small)
            .setCodeGenOptLevel(llvm::CodeGenOptLevel::Less);
        jit_ = checked(orc::LLJITBuilder()
                           .setJITTargetMachineBuilder(host_)
                           .setPlatformSetUp(orc::setUpInactivePlatform)
                           .create());
        arguments_ = {"-triple",
                      host_.getTargetTriple().str(),
                      "-target-cpu",
                      host_.getCPU(),
                      "-std=c++17",
                      "-O2",
                      "-disable-llvm-passes",
                      "-ffp-contract=fast-honor-pragmas",
                      "-mprefer-vector-width=512",
                      "-pic-level",
                      "2",
                      "-w",
                      "-nostdsysteminc",
                      "-nobuiltininc",
                      "-discard-value-names",
                      "-relaxed-aliasing",
                      "-disable-lifetime-markers"};
        std::vector<std::string> features = host_.getFeatures().getFeatures();
        if (gathers_slowly(host_.getCPU()))
            features.insert(features.end(), {"+prefer-no-gather", "+prefer-no-scatter"});
        std::ranges::sort(features);
        for (const std::string& feature : features) arguments_.insert(arguments_.end(), {"-target-feature", feature});
        identity_ = fmt::format("Clang {} for {}, {}\n{}\n{}", LLVM_VERSION_STRING, host_.getCPU(), load_vector_maths(),
                                expr::join(arguments_, " "), quick_passes);
    }

    std::string identity() const override { return identity_; }

    std::string compile(const std::string& source, const DiskCache&) const override {
        llvm::LLVMContext context;
        const std::unique_ptr<llvm::Module> module = translate(source, arguments_, context);
        context.setDiagnosticHandler(std::make_unique<Quiet>());
        // Wide vectors cross calls in registers only if every function says that it has them.
        for (llvm::Function& function : *module) function.addFnAttr("min-legal-vector-width", "512");
        const auto machine = checked(orc::JITTargetMachineBuilder(host_).createTargetMachine());
        optimise(*module, *machine, is_raw_kernel(source));
        return checked(orc::SimpleCompiler(*machine)(*module))->getBuffer().str();
    }

    std::shared_ptr<void> load(const std::string& object, CpuKernel& kernel) const override {
        orc::ExecutionSession& session = jit_->getExecutionSession();
        orc::JITDylib& library = session.createBareJITDylib(std::to_string(libraries_++));
        const std::shared_ptr<void> keeper(&library, [jit = jit_, &library](void*) {
            llvm::consumeError(jit->getExecutionSession().removeJITDylib(library));
        });
        // The C++ library brings libm, and the support routines for float16.
        for (void* handle : {vector_maths_library(), support_library_})
            if (handle)
                library.addGenerator(
                    std::make_unique<orc::DynamicLibrarySearchGenerator>(llvm::sys::DynamicLibrary(handle), '\0'));
        if (llvm::Error error = jit_->addObjectFile(library, llvm::MemoryBuffer::getMemBufferCopy(object)))
            expr::fail(expr::ErrorKind::Internal, "LLVM failed: {}", llvm::toString(std::move(error)));
        kernel = checked(jit_->lookup(library, "kernel")).toPtr<CpuKernel>();
        return keeper;
    }

private:
    orc::JITTargetMachineBuilder host_;
    std::shared_ptr<orc::LLJIT> jit_;
    std::vector<std::string> arguments_;
    std::string identity_;
    void* support_library_ = dlopen("libstdc++.so.6", RTLD_NOW | RTLD_LOCAL);
    mutable std::atomic<std::uint64_t> libraries_ = 0;
};

}  // namespace
}  // namespace kiln::jit

extern "C" __attribute__((visibility("default"))) kiln::jit::CpuCompiler* kiln_make_cpu_compiler() {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    return new kiln::jit::Clang;
}
