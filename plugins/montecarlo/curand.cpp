#include "curand.hpp"

#include <dlfcn.h>

namespace montecarlo {
namespace {

// curandRngType_t
constexpr int xorwow = 101, mrg32k3a = 121, sobol32 = 201;

template <class... Args>
void call(const char* name, Args... args) {
    static void* const library = dlopen("libcurand.so.10", RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        throw kiln::Error(
            KILN_ERROR_DEVICE,
            "montecarlo: this generator needs cuRAND (libcurand.so.10), from the CUDA toolkit; philox needs nothing");
    if (const int status = reinterpret_cast<int (*)(Args...)>(dlsym(library, name))(args...); status != 0)
        throw kiln::Error(KILN_ERROR_DEVICE, text("montecarlo: ", name, " failed with status ", status));
}

}  // namespace

Curand::Curand(const kiln::Context& run, const std::string& name, std::uint64_t seed, std::int64_t dimensions)
    : dimensions_(dimensions), is_sobol_(name == "sobol") {
    const bool on_gpu = run.options.device.starts_with("cuda");
    void* created = nullptr;
    call(on_gpu ? "curandCreateGenerator" : "curandCreateGeneratorHost", &created,
         is_sobol_          ? sobol32
         : name == "xorwow" ? xorwow
                            : mrg32k3a);
    generator_.reset(created, [](void* own) {
        kiln_error_free(kiln::without_exceptions([own] { call("curandDestroyGenerator", own); }));
    });
    if (on_gpu) call("curandSetStream", created, run.cuda_stream());
    if (is_sobol_)
        call("curandSetQuasiRandomGeneratorDimensions", created, unsigned(dimensions));
    else
        call("curandSetPseudoRandomGeneratorSeed", created, seed);
}

void Curand::fill(const kiln::Tensor& bits, std::int64_t first) {
    // Moving a generator is slow, so it is left to run on where it can.
    if (first != next_)
        call("curandSetGeneratorOffset", generator_.get(), std::uint64_t(is_sobol_ ? first : first * dimensions_));
    call("curandGenerate", generator_.get(), bits.data(), std::size_t(bits.size()));
    next_ = first + bits.size() / dimensions_;
}

}  // namespace montecarlo
