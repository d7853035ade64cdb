#pragma once

#include <filesystem>
#include <string_view>

namespace driver {

// An output of the command's own, which appears whole or not at all. An empty path asks for none.
class TextFile {
public:
    // Refuses a path that cannot be written, before any work is done.
    explicit TextFile(std::filesystem::path path);

    explicit operator bool() const { return !path_.empty(); }
    void write(std::string_view text) const;

private:
    std::filesystem::path path_;
};

}  // namespace driver
