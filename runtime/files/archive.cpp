#include "runtime/files/archive.hpp"

#ifdef KILN_WITH_ZIP

#include <zip.h>

#include <boost/iostreams/stream.hpp>
#include <list>
#include <sstream>

namespace kiln::runtime {
namespace {

// Deflate packs at most 1,032 bytes into one.
constexpr std::uintmax_t best_ratio = 1100;

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Archive open_archive(const fs::path& path, int flags) {
    int code = 0;
    Archive archive(zip_open(path.c_str(), flags, &code), zip_discard);
    if (archive) return archive;
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::string reason = zip_error_strerror(&error);
    zip_error_fini(&error);
    if (flags == ZIP_RDONLY) fail(ErrorKind::File, "is not a whole .npz archive: {}", reason);
    fail(ErrorKind::Io, "cannot be written: {}", reason);
}

struct Member : boost::iostreams::source {
    std::streamsize read(char* to, std::streamsize bytes) const {
        const zip_int64_t got = zip_fread(file, to, bytes);
        return got > 0 ? got : -1;
    }

    zip_file_t* file;
};

Value read_member(zip_t* archive, const zip_stat_t& entry) {
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, entry.index, 0), zip_fclose);
    if (!file) fail(ErrorKind::File, "cannot be read: {}", zip_strerror(archive));
    boost::iostreams::stream<Member> in(Member{{}, file.get()}, 1 << 16);
    Value array = read_npy(in, entry.size);
    // The checksum is compared once the end is reached.
    in.ignore(std::numeric_limits<std::streamsize>::max());
    if (zip_error_code_zip(zip_file_get_error(file.get())) != ZIP_ER_OK)
        fail(ErrorKind::File, "is damaged: {}", zip_file_strerror(file.get()));
    return array;
}

}  // namespace

Fields read_arrays(const fs::path& path) {
    const Archive archive = open_archive(path, ZIP_RDONLY);
    Fields arrays;
    std::uintmax_t room = best_ratio * fs::file_size(path);
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
        zip_stat_t entry;
        if (zip_stat_index(archive.get(), i, 0, &entry) != 0)
            fail(ErrorKind::File, "is damaged: {}", zip_strerror(archive.get()));
        const std::string name = entry.name;
        if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
        if (entry.size > room) fail(ErrorKind::Limit, "claims to hold more than the limit of 1,100 times its own size");
        room -= entry.size;
        arrays.emplace_back(name.substr(0, name.size() - (name.ends_with(".npy") ? 4 : 0)),
                            expr::placing_errors(path.string() + ", member " + name,
                                                 [&] { return read_member(archive.get(), entry); }));
    }
    return arrays;
}

void write_arrays(const fs::path& path, const Fields& arrays) {
    // The archive reads these when it closes.
    std::list<std::ostringstream> contents;
    Archive archive = open_archive(path, ZIP_CREATE | ZIP_TRUNCATE);
    const auto require = [&](bool done) {
        if (!done) fail(ErrorKind::Io, "cannot be written: {}", zip_strerror(archive.get()));
    };
    for (const auto& [name, array] : arrays) {
        write_npy(contents.emplace_back(), array);
        const std::string_view bytes = contents.back().view();
        zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
        const zip_int64_t index = zip_file_add(archive.get(), (name + ".npy").c_str(), source, ZIP_FL_ENC_UTF_8);
        if (index < 0) zip_source_free(source);
        require(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0);
    }
    require(zip_close(archive.get()) == 0);
    static_cast<void>(archive.release());
}

}  // namespace kiln::runtime

#else

namespace kiln::runtime {

Fields read_arrays(const fs::path&) {
    fail(ErrorKind::Io, ".npz files need kiln to be built with the package libzip-dev");
}
void write_arrays(const fs::path& path, const Fields&) { read_arrays(path); }

}  // namespace kiln::runtime

#endif
