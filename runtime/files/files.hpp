#pragma once

#include <filesystem>
#include <iosfwd>

#include "runtime/value.hpp"

namespace kiln::runtime {

namespace fs = std::filesystem;

// The formats that plugins add, and where warnings go.
struct Formats {
    virtual ~Formats() = default;
    virtual void warn(const std::string& text) const = 0;
    virtual bool handles(const std::string& extension, bool saving) = 0;
    virtual std::vector<std::string> option_names(const std::string& extension) = 0;
    virtual Value load(const std::string& extension, const fs::path& path, const Value& options) = 0;
    virtual void save(const std::string& extension, const fs::path& path, const Value& value) = 0;
};

// A file that is being written, and that goes away unless it is published.
class Draft {
public:
    explicit Draft(const fs::path& place);
    Draft(const Draft&) = delete;
    ~Draft();

    // A file system may write a draft out before it replaces a file. This starts on that, and does not wait.
    void start_writing_out() const;
    void publish() const;

    fs::path path;

private:
    fs::path place_;
};

// By the extension. Errors name the file.
Value load(const fs::path& path, Formats* more = nullptr, const Value& options = {});
// Each field's name is a path. Every file is written beside its place, and moved there once all are complete.
void save(const Fields& files, Formats* more = nullptr);
// Refuses a path whose extension no format reads.
void check_loadable(const fs::path& path, Formats* more);
// Refuses a path that `save` would, without writing anything.
void check_saveable(const fs::path& path, Formats* more = nullptr, bool may_add_folders = false);

std::vector<std::string> load_option_names(const fs::path& path, Formats* more);
std::ifstream open_to_read(const fs::path& path);
// UTF-8 text, without its byte-order mark.
std::string read_text(const fs::path& path, std::size_t most_bytes = std::string::npos);
// The same, and refuses the first line that is not UTF-8.
std::string read_utf8(const fs::path& path);
expr::Source read_source(const fs::path& path);

// The formats. `bytes` is the length of the whole .npy.
Value read_npy(std::istream& in, std::uintmax_t bytes);
Value load_npy(const fs::path& path, const Value& options);
void write_npy(std::ostream& out, const Value& value);
Value open_npy_rows(const fs::path& path);
Value create_npy_rows(const fs::path& path);
Value read_npz(const fs::path& path);
void write_npz(const fs::path& path, const Value& value);
Value read_csv(const fs::path& path, const Value& options, const std::function<void(const std::string&)>& warn);
void write_csv(std::ostream& out, const Value& value, char delimiter);
// Whether a spreadsheet would take the text for a formula, unless it has an apostrophe before it.
bool needs_text_mark(std::string_view text);

// As NumPy prints it; and as JSON, where NaN and the infinities are strings.
std::string to_text(const Value& value);
std::string to_json(const Value& value);
// The fewest digits that read back as the same number of `dtype`.
std::string shortest_digits(double number, DType dtype, bool scientific);
std::string json_string(const std::string& text);

}  // namespace kiln::runtime
