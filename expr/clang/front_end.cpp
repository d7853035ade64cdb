// Runs Clang on one lambda, with no file in reach.

#include "expr/cpp/front_end.hpp"

#include <clang/AST/ASTConsumer.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/FrontendAction.h>
#include <clang/Lex/Lexer.h>
#include <llvm/Support/VirtualFileSystem.h>
#include <llvm/Support/thread.h>
#include <llvm/TargetParser/Host.h>

#include "expr/clang/lowering.hpp"

namespace kiln::expr {

Span Setting::span_at(const clang::SourceManager& files, clang::SourceLocation begin, clang::SourceLocation end) const {
    if (begin.isInvalid() || end.isInvalid()) return lambda;
    const std::size_t first = files.getFileOffset(files.getExpansionLoc(begin)),
                      last = files.getFileOffset(files.getExpansionLoc(end));
    if (first < offset || first >= offset + lambda.end - lambda.begin) return lambda;
    const std::size_t after =
        std::max(first, last) + clang::Lexer::MeasureTokenLength(end, files, clang::LangOptions());
    return {lambda.source, std::uint32_t(lambda.begin + first - offset),
            std::min(std::uint32_t(lambda.begin + after - offset), lambda.end)};
}

namespace {

constexpr std::pair<const char*, const char*> declarations[] = {
#include "declarations.inc"
};
// Clang's parser recurses on each operator of a long expression.
constexpr unsigned stack_bytes = 1U << 30;

// Takes the lambda's call operator.
using Reader = std::function<void(Lowering&, const clang::FunctionDecl&)>;

// Exceptions must not cross Clang's frames, so the first is kept here.
struct Job : clang::DiagnosticConsumer, clang::ASTFrontendAction {
    Job(Setting setting, Reader read) : setting(std::move(setting)), read(std::move(read)) {}

    void HandleDiagnostic(clang::DiagnosticsEngine::Level level, const clang::Diagnostic& report) override {
        if (level < clang::DiagnosticsEngine::Error || failure) return;
        llvm::SmallString<200> text;
        report.FormatDiagnostic(text);
        const Span span = report.hasSourceManager()
                              ? setting.span_at(report.getSourceManager(), report.getLocation(), report.getLocation())
                              : setting.lambda;
        const ErrorKind kind = text.str().contains("undeclared identifier") || text.starts_with("no member")
                                   ? ErrorKind::Name
                                   : ErrorKind::Syntax;
        failure = std::make_exception_ptr(Error(kind, text.str().str()).at(span));
    }

    struct Consumer : clang::ASTConsumer {
        explicit Consumer(Job& job) : job(job) {}
        void HandleTranslationUnit(clang::ASTContext& context) override {
            try {
                if (!job.failure) job.read_last(context);
            } catch (...) {
                job.failure = std::current_exception();
            }
        }
        Job& job;
    };
    std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance&, llvm::StringRef) override {
        return std::make_unique<Consumer>(*this);
    }

    // The last variable of the file is either the lambda or a call of it.
    void read_last(clang::ASTContext& context) const {
        const clang::Expr* last = nullptr;
        for (const clang::Decl* declared : context.getTranslationUnitDecl()->decls())
            if (const auto* variable = llvm::dyn_cast<clang::VarDecl>(declared)) last = variable->getInit();
        last = last->IgnoreImplicit()->IgnoreParens();
        if (const auto* both = llvm::dyn_cast<clang::BinaryOperator>(last)) last = both->getLHS()->IgnoreImplicit();
        const auto* lambda = llvm::dyn_cast<clang::LambdaExpr>(last);
        const auto* call = llvm::dyn_cast<clang::CallExpr>(last);
        if (!lambda && !call) fail_at(setting.lambda, ErrorKind::Syntax, "this is not one C++ lambda");
        Lowering lowering(context, setting);
        read(lowering, lambda ? *lambda->getCallOperator() : *call->getDirectCallee());
    }

    Setting setting;
    Reader read;
    std::exception_ptr failure;
};

void analyse(const Span& lambda, const std::string& use, const Reader& read) {
    std::string text = std::string(declarations[0].second) + "auto __lambda =\n";
    Job job({lambda, text.size()}, read);
    text += lambda.source->text.substr(lambda.begin, lambda.end - lambda.begin) + ";\n" + use;
    llvm::thread(std::optional(stack_bytes), [&] {
        clang::CompilerInstance compiler;
        compiler.createDiagnostics(&job, false);
        const std::string triple = llvm::sys::getProcessTriple();
        clang::CompilerInvocation::CreateFromArgs(
            compiler.getInvocation(),
            {"lambda.cpp", "-triple", triple.c_str(), "-std=c++20", "-fno-digraphs", "-fno-builtin",
             "-fno-caret-diagnostics", "-nostdsysteminc", "-nobuiltininc"},
            compiler.getDiagnostics());
        compiler.getDiagnostics().setDiagnosticGroupWarningAsError("return-type", true);
        compiler.getDiagnostics().setDiagnosticGroupWarningAsError("uninitialized", true);
        const auto files = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
        files->addFile("lambda.cpp", 0, llvm::MemoryBuffer::getMemBufferCopy(text));
        compiler.createFileManager(files);
        compiler.ExecuteAction(job);
    }).join();
    if (job.failure) std::rethrow_exception(job.failure);
}

std::vector<Parameter> parameters(const Span& lambda) {
    std::vector<Parameter> found;
    analyse(lambda, "", [&](Lowering& lowering, const clang::FunctionDecl& function) {
        found = lowering.parameters(function);
        // One with `auto` parameters is checked in full only when their types are known.
        if (!function.isTemplated()) lowering.body(function);
    });
    return found;
}

Block lower(const Span& lambda, const std::vector<DType>& arguments) {
    std::vector<std::string> values;
    for (const DType dtype : arguments)
        values.push_back(dtype == DType::Bool  ? "false"
                         : dtype == DType::F32 ? "0.0F"
                         : dtype == DType::F64 ? "0.0"
                                               : fmt::format("{}_t()", name_of(dtype)));
    Block body;
    analyse(lambda, "int __use = (__lambda(" + join(values) + "), 0);",
            [&](Lowering& lowering, const clang::FunctionDecl& function) { body = lowering.body(function); });
    return body;
}

}  // namespace
}  // namespace kiln::expr

extern "C" __attribute__((visibility("default")))
const kiln::expr::CppFrontEnd kiln_cpp_front_end{kiln::expr::parameters, kiln::expr::lower};
