#include "runtime/files/files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/locale/utf.hpp>
#include <cstring>
#include <fstream>
#include <list>
#include <random>
#include <set>
#include <thread>

#include "expr/limits.hpp"
#include "runtime/files/mapping.hpp"

namespace kiln::runtime {
namespace {

bool is_own(const std::string& format) {
    return format == ".npy" || format == ".npz" || format == ".csv" || format == ".tsv" || format == ".txt";
}

std::string format_of(const fs::path& path, Formats* more, bool saving) {
    std::string extension = boost::to_lower_copy(path.extension().string(), std::locale::classic());
    if (!is_own(extension) && !(more && more->handles(extension, saving)))
        fail(ErrorKind::File,
             "a data file's name ends in .npy, .npz, .csv, .tsv or .txt, or as a plugin's formats say");
    return extension;
}

void write_file(const fs::path& path, const std::string& format, const Value& value, Formats* more) {
    if (!is_own(format)) return more->save(format, path, value);
    if (format == ".npz") return write_npz(path, value);
    std::ofstream out(path, std::ios::binary);
    if (out) format == ".npy" ? write_npy(out, value) : write_csv(out, value, format == ".csv" ? ',' : '\t');
    out.close();
    if (!out) fail(ErrorKind::Io, "cannot be written: {}", std::strerror(errno));
}

}  // namespace

Draft::Draft(const fs::path& place) : place_(fs::weakly_canonical(place)) {
    // Other machines may write to the same folder, so a process's number would not do.
    std::random_device random;
    path = place_.parent_path() / fmt::format(".kiln-draft-{:08x}{:08x}", random(), random());
}

Draft::~Draft() {
    std::error_code ignored;
    fs::remove(path, ignored);
}

void Draft::start_writing_out() const {
    if (!fs::exists(place_)) return;
    const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE);
    close(file);
}

void Draft::publish() const {
    const fs::file_status old = fs::status(place_);
    if (fs::exists(old)) fs::permissions(path, old.permissions());
    // Freeing a large file takes milliseconds, and falls to whoever closes it last.
    std::ifstream replaced;
    if (fs::is_regular_file(old) && fs::file_size(place_) >= 1 << 20) replaced.open(place_);
    fs::rename(path, place_);
    try {
        if (replaced.is_open()) std::thread([](std::ifstream) {}, std::move(replaced)).detach();
    } catch (const std::system_error&) {
        // The file is saved all the same, and this thread has freed the old one.
    }
}

std::ifstream open_to_read(const fs::path& path) {
    std::ifstream in(path, std::ios::binary);
    if (!in || fs::is_directory(path))
        throw expr::Error(ErrorKind::File, fmt::format("cannot be read: {}", std::strerror(in ? EISDIR : errno)))
            .at(path.string());
    return in;
}

std::string read_text(const fs::path& path, std::size_t most_bytes) {
    std::ifstream in = open_to_read(path);
    std::string text;
    if (fs::is_regular_file(path)) text.reserve(std::min<std::uintmax_t>(fs::file_size(path), most_bytes));
    ask_for_huge_pages(text.data(), text.capacity());
    for (std::vector<char> chunk(1 << 16);
         text.size() <= most_bytes && in.read(chunk.data(), std::ssize(chunk)).gcount() > 0;)
        text.append(chunk.data(), in.gcount());
    if (text.size() > most_bytes)
        throw expr::Error(ErrorKind::Limit, fmt::format("is past the limit of {} MiB", most_bytes >> 20))
            .at(path.string());
    if (text.find('\0') != std::string::npos)
        throw expr::Error(ErrorKind::File, "has zero bytes, so it is UTF-16 or not text; save it as UTF-8")
            .at(path.string());
    if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
    return text;
}

std::string read_utf8(const fs::path& path) {
    namespace utf = boost::locale::utf;
    std::string text = read_text(path);
    for (auto at = text.begin(); at != text.end();)
        if (const auto start = at; !utf::is_valid_codepoint(utf::utf_traits<char>::decode(at, text.end())))
            throw expr::Error(ErrorKind::File, fmt::format("line {} is not UTF-8; save the file as UTF-8",
                                                           std::count(text.begin(), start, '\n') + 1))
                .at(path.string());
    return text;
}

expr::Source read_source(const fs::path& path) {
    std::string text = read_text(path, expr::max_source_bytes);
    for (std::size_t at = 0; at < text.size(); ++at)
        if (text[at] == '\r' && text[at + 1] != '\n') text[at] = '\n';
    return {path.string(), std::move(text)};
}

std::vector<std::string> load_option_names(const fs::path& path, Formats* more) {
    const std::string format = format_of(path, more, false);
    if (!is_own(format)) return more->option_names(format);
    if (format == ".npy") return {"map"};
    if (format == ".npz") return {};
    return {"columns", "text", "header", "skip", "delimiter", "decimal", "thousands"};
}

Value load(const fs::path& path, Formats* more, const Value& options) {
    return expr::placing_errors(path.string(), [&] {
        open_to_read(path);
        const std::string format = format_of(path, more, false);
        if (options && options->kind != KILN_KIND_RECORD)
            fail(ErrorKind::Type, "the options must be a record, not {}", describe(options));
        for (const auto& [name, value] : fields_of(options))
            if (const auto names = load_option_names(path, more); std::ranges::count(names, name) == 0)
                fail(ErrorKind::Name, "this format has no option '{}'{}", name, expr::suggest_or_list(name, names));
        if (!is_own(format)) return more->load(format, path, options);
        if (format == ".npy") return load_npy(path, options);
        if (format != ".npz")
            return read_csv(path, options, [more](const std::string& text) {
                more ? more->warn(text) : fmt::print(stderr, "kiln: warning: {}\n", text);
            });
        return read_npz(path);
    });
}

void check_loadable(const fs::path& path, Formats* more) { format_of(path, more, false); }

void check_saveable(const fs::path& path, Formats* more, bool may_add_folders) {
    expr::placing_errors(path.string(), [&] {
        format_of(path, more, true);
        fs::path folder = fs::absolute(path).parent_path();
        while (may_add_folders && !fs::exists(folder)) folder = folder.parent_path();
        if (!fs::is_directory(folder)) fail(ErrorKind::File, "cannot be written: its folder does not exist");
        if (fs::is_directory(path)) fail(ErrorKind::File, "cannot be written: it is a folder");
        if (access(folder.c_str(), W_OK) != 0 || (fs::exists(path) && access(path.c_str(), W_OK) != 0))
            fail(ErrorKind::File, "cannot be written: {}", std::strerror(errno));
    });
}

void save(const Fields& files, Formats* more) {
    std::list<Draft> drafts;
    std::set<fs::path> places;
    for (const auto& file : files) {
        check_saveable(file.first, more);
        expr::placing_errors(file.first, [&] {
            if (!places.insert(fs::weakly_canonical(fs::absolute(file.first))).second)
                fail(ErrorKind::File, "is named for two outputs");
            write_file(drafts.emplace_back(fs::absolute(file.first)).path, format_of(file.first, more, true),
                       file.second, more);
        });
    }
    for (const Draft& draft : drafts) draft.publish();
}

}  // namespace kiln::runtime
