#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace kiln::jit {

// Compiled kernels on disk, shared between processes. Trouble with the folder or an entry costs only speed.
class DiskCache {
public:
    static constexpr std::uintmax_t default_bound = std::uintmax_t{1} << 30;

    explicit DiskCache(std::filesystem::path folder = default_folder(), std::uintmax_t bound = default_bound);

    // KILN_CACHE_DIR, or else kiln's place in the user's cache folder.
    static std::filesystem::path default_folder();

    std::optional<std::string> find(const std::string& key) const;
    void keep(const std::string& key, const std::string& binary) const;
    // Removes the entries used longest ago, until the rest are within the bound.
    void trim() const;

private:
    std::filesystem::path path_of(const std::string& key) const;

    std::filesystem::path folder_;
    std::uintmax_t bound_;
};

}  // namespace kiln::jit
