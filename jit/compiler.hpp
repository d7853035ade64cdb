#pragma once

#include <memory>
#include <span>
#include <string>

#include "jit/cache.hpp"

namespace kiln::jit {

// Turns a kernel's source into a cubin or an object file. Safe to share between threads.
class Compiler {
public:
    Compiler() = default;
    Compiler(const Compiler&) = delete;
    virtual ~Compiler() = default;

    // Everything besides the source that the result depends on: version, options and target.
    virtual std::string identity() const = 0;
    // What other kernels can share goes to `disk`.
    virtual std::string compile(const std::string& source, const DiskCache& disk) const = 0;
};

// A kernel on the CPU does the units from `first` up to `last`.
using CpuKernel = void (*)(const void* arguments, long long first, long long last);

class CpuCompiler : public Compiler {
public:
    // The code stays mapped while the result lives.
    virtual std::shared_ptr<void> load(const std::string& object, CpuKernel& kernel) const = 0;
};

// Follows the constants of a GPU's kernel that may be stitched from pieces.
inline constexpr std::string_view stitching_mark = "#define KILN_MAY_BE_STITCHED\n";

bool is_raw_kernel(const std::string& source);
// Throws the user's error for a raw kernel, and ours for any other.
[[noreturn]] void refuse_source(const std::string& source, const std::string& compiler, const std::string& log);

// The source with the text of the prelude's headers in their place.
std::string with_prelude(const std::string& source);
// Changes with the text of any of them.
std::size_t prelude_digest();

}  // namespace kiln::jit
