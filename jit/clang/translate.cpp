#include <clang/Basic/DiagnosticOptions.h>
#include <clang/CodeGen/CodeGenAction.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/TextDiagnosticPrinter.h>
#include <clang/Lex/PreprocessorOptions.h>
#include <llvm/IR/Module.h>

#include "jit/clang/parts.hpp"
#include "jit/compiler.hpp"

namespace kiln::jit {

std::unique_ptr<llvm::Module> translate(const std::string& source, const std::vector<std::string>& arguments,
                                        llvm::LLVMContext& context) {
    std::vector<const char*> words{"kernel.cpp"};
    for (const std::string& argument : arguments) words.push_back(argument.c_str());
    std::string log;
    llvm::raw_string_ostream log_stream(log);
    clang::CompilerInstance compiler;
    compiler.createDiagnostics(new clang::TextDiagnosticPrinter(log_stream, &compiler.getDiagnosticOpts()));
    compiler.getDiagnostics().setIgnoreAllWarnings(true);
    compiler.setVerboseOutputStream(log_stream);
    const llvm::IntrusiveRefCntPtr<clang::DiagnosticOptions> printer_options(&compiler.getDiagnosticOpts());
    clang::CompilerInvocation::CreateFromArgs(compiler.getInvocation(), words, compiler.getDiagnostics());
    compiler.getPreprocessorOpts().addRemappedFile("kernel.cpp",
                                                   llvm::MemoryBuffer::getMemBufferCopy(source).release());
    clang::EmitLLVMOnlyAction action(&context);
    if (!compiler.ExecuteAction(action)) refuse_source(source, "Clang", log);
    return action.takeModule();
}

}  // namespace kiln::jit
