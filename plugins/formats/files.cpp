#include "files.hpp"

#include <bit>
#include <cstring>

namespace formats {

static_assert(std::endian::native == std::endian::little, "numbers are read and written as they lie in memory");

void fail_to_write(const std::string& cause) { throw kiln::Error(KILN_ERROR_IO, "cannot be written: " + cause); }

InputFile::InputFile(const Job& job) {
    std::error_code error;
    size_ = std::filesystem::file_size(path_of(job), error);
    if (error) refuse_file("cannot be read: ", error.message());
    in_.open(path_of(job), std::ios::binary);
    if (!in_) refuse_file("cannot be read: ", std::strerror(errno));
}

void InputFile::require_range(std::uint64_t offset, std::uint64_t bytes) const {
    if (offset > size_ || bytes > size_ - offset)
        refuse_file("is cut short: it needs ", bytes, " bytes at offset ", offset, ", but ends at ", size_);
}

void InputFile::read(std::uint64_t offset, void* to, std::uint64_t bytes) {
    require_range(offset, bytes);
    if (!in_.seekg(std::streamoff(offset)).read(static_cast<char*>(to), std::streamsize(bytes)))
        throw kiln::Error(KILN_ERROR_IO, kiln::text("cannot be read at offset ", offset));
}

std::string InputFile::read(std::uint64_t offset, std::uint64_t bytes) {
    require_range(offset, bytes);
    std::string text(bytes, '\0');
    read(offset, text.data(), bytes);
    return text;
}

std::uint64_t InputFile::read_number(std::uint64_t offset, int bytes) {
    std::uint64_t number = 0;
    read(offset, &number, bytes);
    return number;
}

bool InputFile::has_at(std::uint64_t offset, std::string_view mark) {
    return offset + mark.size() <= size_ && read(offset, mark.size()) == mark;
}

OutputFile::OutputFile(const Job& job) : out_(path_of(job), std::ios::binary) { require_written(); }

void OutputFile::write(const void* from, std::size_t bytes) {
    out_.write(static_cast<const char*>(from), std::streamsize(bytes));
    require_written();
}

void OutputFile::close() {
    out_.close();
    require_written();
}

void OutputFile::require_written() const {
    if (!out_) fail_to_write(std::strerror(errno));
}

}  // namespace formats
