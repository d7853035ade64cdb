#include "jit/nvrtc/compiler.hpp"

#include <nvrtc.h>

#include <algorithm>
#include <vector>

#include "expr/error.hpp"
#include "jit/nvrtc/assembler.hpp"
#include "jit/nvrtc/stitching.hpp"

namespace kiln::jit {
namespace {

class Nvrtc final : public Compiler {
public:
    explicit Nvrtc(int architecture) {
        int major = 0, minor = 0, count = 0;
        nvrtcVersion(&major, &minor);
        version_ = fmt::format("NVRTC {}.{}", major, minor);
        check(nvrtcGetNumSupportedArchs(&count));
        std::vector<int> known(count);
        check(nvrtcGetSupportedArchs(known.data()));
        if (architecture < known.front())
            expr::fail(expr::ErrorKind::Device, "{} needs compute capability {:.1f} or newer, and this GPU has {:.1f}",
                       version_, known.front() / 10.0, architecture / 10.0);
        // For a GPU newer than the toolkit, the driver finishes the job from PTX.
        native_ = std::ranges::count(known, architecture) > 0;
        const int target = *std::prev(std::ranges::upper_bound(known, architecture));
        // The suffix gives raw kernels Hopper's own instructions, such as wgmma.
        architecture_ = fmt::format("{}{}", target, architecture == 90 && native_ ? "a" : "");
        options_ = {"--std=c++17", "--disable-warnings"};
        // Leaves out the parts of the built-in header that no kernel uses.
        if (major * 10 + minor >= 124)
            options_.insert(options_.end(),
                            {"--minimal", "--builtin-move-forward=false", "--builtin-initializer-list=false"});
        // kiln has a cache of its own, and NVRTC's starts the driver.
        if (major >= 13) options_.emplace_back("--no-cache");
        pieces_.emplace(identity(), [this](const std::string& source) { return translate(source, false); });
    }

    std::string identity() const override {
        return fmt::format("{} {} {}", version_, target_option(native_), expr::join(options_, " "));
    }

    std::string compile(const std::string& source, const DiskCache& disk) const override {
        if (const auto kernel = read_straight_kernel(source); kernel && native_ && can_assemble())
            if (auto cubin = assemble(stitch(*kernel, pieces_->of(*kernel, disk)), "sm_" + architecture_))
                return std::move(*cubin);
        return translate(source, native_);
    }

private:
    std::string target_option(bool to_cubin) const {
        return fmt::format("--gpu-architecture={}_{}", to_cubin ? "sm" : "compute", architecture_);
    }

    // Gives a cubin, or else PTX.
    std::string translate(const std::string& source, bool to_cubin) const {
        nvrtcProgram created = nullptr;
        check(nvrtcCreateProgram(&created, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
        const std::shared_ptr<_nvrtcProgram> program(created, [](nvrtcProgram owned) { nvrtcDestroyProgram(&owned); });
        const auto fetch = [&](auto measure, auto copy) {
            std::size_t size = 0;
            check(measure(program.get(), &size));
            std::string bytes(size, '\0');
            check(copy(program.get(), bytes.data()));
            return bytes;
        };
        const std::string target = target_option(to_cubin);
        std::vector<const char*> options{target.c_str()};
        std::ranges::transform(options_, std::back_inserter(options), &std::string::c_str);
        if (source.find("#define KILN_FAST_MATHS") != std::string::npos) options.push_back("--use_fast_math");
        const nvrtcResult result = nvrtcCompileProgram(program.get(), int(options.size()), options.data());
        if (result == NVRTC_ERROR_COMPILATION)
            refuse_source(source, version_, fetch(nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str());
        check(result);
        return to_cubin ? fetch(nvrtcGetCUBINSize, nvrtcGetCUBIN) : fetch(nvrtcGetPTXSize, nvrtcGetPTX);
    }

    void check(nvrtcResult result) const {
        if (result != NVRTC_SUCCESS)
            expr::fail(expr::ErrorKind::Device, "{} failed: {}", version_, nvrtcGetErrorString(result));
    }

    std::string version_, architecture_;
    std::vector<std::string> options_;
    bool native_ = true;
    std::optional<Pieces> pieces_;
};

}  // namespace

std::unique_ptr<Compiler> make_nvrtc_compiler(int architecture) { return std::make_unique<Nvrtc>(architecture); }

}  // namespace kiln::jit
