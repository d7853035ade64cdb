#include "runtime/cuda/driver.hpp"

namespace kiln::runtime {

const SharedLibrary& cuda_driver() {
    static const SharedLibrary library("libcuda.so.1", "a GPU needs NVIDIA's driver");
    return library;
}

std::string cuda_versions() {
    int version = 0;
    KILN_DRIVER(cuDriverGetVersion)(&version);
    return fmt::format("the driver is for CUDA {}.{}, and kiln was built with CUDA {}.{}", version / 1000,
                       version % 1000 / 10, CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10);
}

void raise_driver_error(CUresult result, const char* call) {
    const char* text = "unknown error";
    KILN_DRIVER(cuGetErrorString)(result, &text);
    const bool about_age = result == CUDA_ERROR_INVALID_IMAGE || result == CUDA_ERROR_NO_BINARY_FOR_GPU ||
                           result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    fail(result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorKind::Memory : ErrorKind::Device, "CUDA failed in {}: {}{}", call,
         text ? text : "unknown error", about_age ? "; " + cuda_versions() : "");
}

}  // namespace kiln::runtime
