#include "text_file.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <kiln/kiln.hpp>

namespace driver {

namespace fs = std::filesystem;

TextFile::TextFile(fs::path path) : path_(std::move(path)) {
    if (path_.empty() || fs::is_other(path_)) return;
    if (fs::is_directory(path_) || access(fs::absolute(path_).parent_path().c_str(), W_OK) != 0)
        throw kiln::Error(KILN_ERROR_FILE, fmt::format("{}: cannot be written: {}", path_.string(),
                                                       std::strerror(fs::is_directory(path_) ? EISDIR : errno)));
}

void TextFile::write(std::string_view text) const {
    // A pipe or a terminal cannot be replaced.
    const fs::path place = fs::is_other(path_) ? path_ : fs::weakly_canonical(fs::absolute(path_));
    const fs::path draft = fs::is_other(path_) ? path_ : place.parent_path() / fmt::format(".kiln-draft-{}", getpid());
    if (!(std::ofstream(draft, std::ios::binary) << text << std::flush)) {
        const std::string reason = std::strerror(errno);
        if (draft != place) fs::remove(draft);
        throw kiln::Error(KILN_ERROR_IO, fmt::format("{}: cannot be written: {}", path_.string(), reason));
    }
    if (draft != place) fs::rename(draft, place);
}

}  // namespace driver
