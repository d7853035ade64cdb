#pragma once

// The file that an op names, as bytes.

#include <fstream>

#include "formats.hpp"

namespace formats {

template <class... Parts>
[[noreturn]] void refuse_file(const Parts&... parts) {
    throw kiln::Error(KILN_ERROR_FILE, kiln::text(parts...));
}
[[noreturn]] void fail_to_write(const std::string& cause);

inline std::string path_of(const Job& job) { return job.input("path").as_string(); }

class InputFile {
public:
    explicit InputFile(const Job& job);

    std::uint64_t size() const { return size_; }
    // These refuse a range that passes the file's end.
    void require_range(std::uint64_t offset, std::uint64_t bytes) const;
    void read(std::uint64_t offset, void* to, std::uint64_t bytes);
    std::string read(std::uint64_t offset, std::uint64_t bytes);
    // Of up to eight bytes, with the least first.
    std::uint64_t read_number(std::uint64_t offset, int bytes);
    bool has_at(std::uint64_t offset, std::string_view mark);

private:
    std::ifstream in_;
    std::uint64_t size_ = 0;
};

class OutputFile {
public:
    explicit OutputFile(const Job& job);

    void write(const void* from, std::size_t bytes);
    void write(std::string_view text) { write(text.data(), text.size()); }
    void close();

private:
    void require_written() const;

    std::ofstream out_;
};

}  // namespace formats
