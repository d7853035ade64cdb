#pragma once

// From PTX to a cubin, by nvJitLink, which is loaded on first use.

#include <optional>
#include <string>

namespace kiln::jit {

bool can_assemble();
// For an architecture such as sm_90a. Nothing if nvJitLink refuses, as one that is older than NVRTC does.
std::optional<std::string> assemble(const std::string& ptx, const std::string& architecture);

}  // namespace kiln::jit
