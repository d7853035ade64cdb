#include "jit/compiler.hpp"

#include "expr/error.hpp"

namespace kiln::jit {
namespace {

struct PreludeFile {
    const char* name;
    const char* text;
};

constexpr PreludeFile prelude_files[] = {
#include "prelude_files.inc"
};

}  // namespace

bool is_raw_kernel(const std::string& source) { return source.starts_with("#define KILN_RAW_KERNEL"); }

void refuse_source(const std::string& source, const std::string& compiler, const std::string& log) {
    if (is_raw_kernel(source)) expr::fail(expr::ErrorKind::Syntax, "{} refused a raw kernel:\n{}", compiler, log);
    expr::fail(expr::ErrorKind::Internal,
               "{} refused a kernel that kiln wrote; please report this with the formula\n{}", compiler, log);
}

std::string with_prelude(const std::string& source) {
    std::string text = source;
    for (const PreludeFile& file : prelude_files) {
        const std::string directive = std::string("#include \"") + file.name + '"';
        if (const std::size_t at = text.find(directive); at != std::string::npos)
            text.replace(at, directive.size(), file.text);
    }
    return text;
}

std::size_t prelude_digest() {
    std::string text;
    for (const PreludeFile& file : prelude_files) text += file.text;
    return std::hash<std::string>()(text);
}

}  // namespace kiln::jit
