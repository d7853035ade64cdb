#include "runtime/shared_library.hpp"

#include <dlfcn.h>

#include "expr/error.hpp"

namespace kiln::runtime {

SharedLibrary::SharedLibrary(const std::string& file, const std::string& remedy)
    : file_(file), handle_(dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
    if (!handle_) expr::fail(expr::ErrorKind::Device, "{}; {}", dlerror(), remedy);
}

void* SharedLibrary::address(const std::string& symbol) const {
    void* found = dlsym(handle_, symbol.c_str());
    if (!found)
        expr::fail(expr::ErrorKind::Device, "{} has no {}; it is too old for this build of kiln", file_, symbol);
    return found;
}

namespace {

// Found while the library loads, before the program can change its working directory.
const std::filesystem::path folder = [] {
    Dl_info info{};
    dladdr(reinterpret_cast<void*>(&own_folder), &info);
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(info.dli_fname, ignored), ignored).parent_path();
}();

}  // namespace

std::filesystem::path own_folder() { return folder; }

}  // namespace kiln::runtime
