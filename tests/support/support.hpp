#pragma once

// A test tagged [device] has one body, and is run once for each device, which KILN_DEVICE names.

#include <kiln/kiln.hpp>

#include "support/catch.hpp"

namespace support {

namespace fs = std::filesystem;

const kiln::Runtime& runtime();
bool is_found(const std::string& part);
// Whether this run's device compiles kernels, as against interpreting.
bool compiles();

// Calls a formula on this run's device. With no GPU, its CUDA source is still compiled.
kiln::Value call(const std::string& formula, const std::vector<kiln::Value>& arguments = {},
                 const kiln::Options& options = {});
inline std::string printed(const std::string& formula, const std::vector<kiln::Value>& arguments = {}) {
    return call(formula, arguments).to_string();
}

// The error that `work` must throw, and the first line of its message.
kiln::Error error_of(const std::function<void()>& work);
std::string complaint(const std::function<void()>& work);

// A fresh folder, removed afterwards.
struct Folder {
    Folder();
    Folder(const Folder&) = delete;
    ~Folder();

    fs::path write(const fs::path& name, const std::string& text) const;

    fs::path path;
};

}  // namespace support
