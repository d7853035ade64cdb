// An entry is a header line, its whole key, and the binary. The key is compared in full, so a clash of file names is
// only a miss.

#include "jit/cache.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <boost/crc.hpp>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <vector>

namespace kiln::jit {
namespace {

namespace fs = std::filesystem;

constexpr const char* extension = ".kernel";
constexpr int format_version = 1;

std::string header_for(std::string_view binary) {
    boost::crc_32_type checksum;
    checksum.process_bytes(binary.data(), binary.size());
    return fmt::format("kiln-kernel {} {:08x} {:016x}\n", format_version, checksum.checksum(), binary.size());
}

// Entries are code that will run, so only the user's own count.
bool is_private(const fs::path& path) {
    struct stat status{};
    return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
           (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

DiskCache::DiskCache(fs::path folder, std::uintmax_t bound) : folder_(std::move(folder)), bound_(bound) {}

fs::path DiskCache::default_folder() {
    for (const auto& [variable, below] :
         {std::pair{"KILN_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "kiln"}, {"HOME", ".cache/kiln"}})
        if (const char* value = std::getenv(variable); value && *value) return fs::path(value) / below;
    return {};
}

fs::path DiskCache::path_of(const std::string& key) const {
    return folder_ / fmt::format("{:016x}{}", std::hash<std::string>()(key), extension);
}

std::optional<std::string> DiskCache::find(const std::string& key) const {
    const fs::path path = path_of(key);
    if (folder_.empty() || !is_private(path)) return std::nullopt;
    std::ostringstream contents;
    contents << std::ifstream(path, std::ios::binary).rdbuf();
    const std::string_view entry = contents.view();
    const std::size_t header = header_for("").size();
    if (entry.size() < header + key.size() || entry.substr(header, key.size()) != key) return std::nullopt;
    const std::string_view binary = entry.substr(header + key.size());
    if (!entry.starts_with(header_for(binary))) return std::nullopt;
    std::error_code ignored;
    fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
    return std::string(binary);
}

void DiskCache::keep(const std::string& key, const std::string& binary) const {
    if (folder_.empty()) return;
    std::error_code error;
    if (fs::create_directories(folder_, error)) fs::permissions(folder_, fs::perms::owner_all, error);
    std::string draft = (folder_ / "draft-XXXXXX").string();
    const int descriptor = mkstemp(draft.data());
    if (descriptor < 0) return;
    const std::string entry = header_for(binary) + key + binary;
    const bool written = write(descriptor, entry.data(), entry.size()) == std::ssize(entry);
    if (close(descriptor) == 0 && written) fs::rename(draft, path_of(key), error);
    fs::remove(draft, error);
    // Listing the folder is slow beside a small compile, so one entry in 64 pays for it.
    if (std::hash<std::string>()(key) % 64 == 0) trim();
}

void DiskCache::trim() const {
    std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> entries;
    std::error_code error;
    for (fs::directory_iterator at(folder_, error); !error && at != fs::directory_iterator(); at.increment(error)) {
        std::error_code gone;
        const std::uintmax_t size = at->file_size(gone);
        // A process that was killed may have left a draft.
        if (at->path().filename().string().starts_with("draft-") &&
            at->last_write_time(gone) < fs::file_time_type::clock::now() - std::chrono::hours(1))
            fs::remove(at->path(), gone);
        if (!gone && at->path().extension() == extension)
            entries.emplace_back(at->last_write_time(gone), size, at->path());
    }
    std::ranges::sort(entries, std::greater());
    std::uintmax_t total = 0;
    for (const auto& [time, size, path] : entries)
        if ((total += size) > bound_) fs::remove(path, error);
}

}  // namespace kiln::jit
