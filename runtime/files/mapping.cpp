#include "runtime/files/mapping.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <boost/interprocess/file_mapping.hpp>
#include <boost/interprocess/mapped_region.hpp>

namespace kiln::runtime {
namespace {

namespace ipc = boost::interprocess;

// As a deleter, it marks its pointer as mapped.
struct Pages {
    void operator()(void* /*unused*/) {
        if (first < end) madvise(first, std::size_t(end - first), MADV_DONTNEED);
    }

    std::shared_ptr<ipc::mapped_region> file;
    char *first = nullptr, *end = nullptr;
};

}  // namespace

std::shared_ptr<void> map_file(const fs::path& path) {
    try {
        const auto file =
            std::make_shared<ipc::mapped_region>(ipc::file_mapping(path.c_str(), ipc::read_only), ipc::read_only);
        return {file->get_address(), Pages{file}};
    } catch (const ipc::interprocess_exception& error) {
        fail(ErrorKind::Io, "cannot be mapped into memory: {}", error.what());
    }
}

void ask_for_huge_pages(char* start, std::size_t bytes) {
    const std::size_t before = reinterpret_cast<std::uintptr_t>(start) % std::uintptr_t(getpagesize());
    if (bytes >= 4 << 20) madvise(start - before, bytes, MADV_HUGEPAGE);
}

bool is_mapped(const Tensor& tensor) { return std::get_deleter<Pages>(tensor.owner) != nullptr; }

void release_pages_after(Tensor& part) {
    if (!is_mapped(part)) return;
    const auto [lowest, end] = part.extent();
    char* const first = lowest - reinterpret_cast<std::uintptr_t>(lowest) % std::uintptr_t(getpagesize());
    part.owner = {part.data, Pages{std::get_deleter<Pages>(part.owner)->file, first, end}};
}

}  // namespace kiln::runtime
