#include "support/support.hpp"

#include <fstream>

#include "jit/nvrtc/compiler.hpp"

namespace support {

const kiln::Runtime& runtime() {
    static const kiln::Runtime shared;
    return shared;
}

bool is_found(const std::string& part) {
    static const kiln::Value findings = runtime().diagnose();
    for (const kiln::Value& finding : findings.items())
        if (finding["name"].as_string() == part) return finding["found"].as_bool();
    return false;
}

bool compiles() {
    return runtime().device() != "interpreter" && (runtime().device() != "cpu" || is_found("CPU compiler"));
}

kiln::Value call(const std::string& formula, const std::vector<kiln::Value>& arguments, const kiln::Options& options) {
    const kiln::Function function = runtime().function(formula);
    kiln::Value result = function.with(options).call({arguments});
#ifdef KILN_WITH_CUDA
    if (runtime().device() == "cpu" && !is_found("cuda:0")) {
        static const auto nvrtc = kiln::jit::make_nvrtc_compiler(90);
        kiln::Options on_gpu = options;
        on_gpu.device = "cuda";
        const kiln::Value report = function.with(on_gpu).explain({arguments});
        for (const kiln::Value& source : report["kernels"].items())
            CHECK(nvrtc->compile(kiln::jit::with_prelude(source.as_string()), kiln::jit::DiskCache())
                      .starts_with("\177ELF"));
    }
#endif
    return result;
}

kiln::Error error_of(const std::function<void()>& work) {
    try {
        work();
    } catch (const kiln::Error& error) {
        return error;
    }
    throw std::logic_error("no error was thrown");
}

std::string complaint(const std::function<void()>& work) {
    const std::string message = error_of(work).what();
    return message.substr(0, message.find('\n'));
}

Folder::Folder() {
    std::string name = fs::temp_directory_path() / "kiln-test-XXXXXX";
    if (!mkdtemp(name.data())) throw std::runtime_error("cannot make a temporary folder");
    path = fs::canonical(name);
}

Folder::~Folder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
}

fs::path Folder::write(const fs::path& name, const std::string& text) const {
    fs::create_directories((path / name).parent_path());
    std::ofstream(path / name, std::ios::binary) << text;
    return path / name;
}

}  // namespace support
