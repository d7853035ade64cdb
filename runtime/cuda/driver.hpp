#pragma once

// The CUDA driver, loaded on first use so that kiln starts on a machine that has none.

#include <cuda.h>

#include "runtime/device.hpp"
#include "runtime/shared_library.hpp"

#define KILN_QUOTE(text) #text
// The header renames functions by macro, and the second step lets that happen before the name is quoted.
#define KILN_QUOTE_EXPANDED(text) KILN_QUOTE(text)
#define KILN_IMPORT(library, function)                                                               \
    ([] {                                                                                            \
        static const auto entry = (library).get<decltype(&function)>(KILN_QUOTE_EXPANDED(function)); \
        return entry;                                                                                \
    }())
#define KILN_DRIVER(function) KILN_IMPORT(::kiln::runtime::cuda_driver(), function)
// Calls the driver, and throws if that fails.
#define KILN_CU(function, ...) ::kiln::runtime::check_driver(KILN_DRIVER(function)(__VA_ARGS__), #function)

namespace kiln::runtime {

const SharedLibrary& cuda_driver();
std::string cuda_versions();
[[noreturn]] void raise_driver_error(CUresult result, const char* call);

inline void check_driver(CUresult result, const char* call) {
    if (result != CUDA_SUCCESS) raise_driver_error(result, call);
}

// Lets a kernel start while the one before it ends. The driver only reads it.
inline CUlaunchAttribute early_start{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                     .value = {.programmaticStreamSerializationAllowed = 1}};

inline CUdeviceptr device_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace kiln::runtime
