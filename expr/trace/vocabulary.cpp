#include "expr/trace/vocabulary.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <sstream>

#include "expr/syntax/parser.hpp"

namespace kiln::expr {
namespace {

struct EmbeddedFile {
    const char* name;
    const char* text;
};

constexpr EmbeddedFile library_files[] = {
#include "library_files.inc"
};

// Top-level definitions are found by their margin, and each is parsed when it is first used, to keep start-up short.
class Library {
public:
    Library() {
        for (Op op{}; in_table(op); op = Op(int(op) + 1)) {
            Entry& entry = entries_[partials_name(op)];
            entry.file = "ops.def";
            entry.text = fmt::format("{} = lambda a, b, y: ({},)\n", partials_name(op), row_of(op).partials);
        }
        for (const EmbeddedFile& file : library_files) {
            const std::string_view text = file.text;
            Entry* open = nullptr;
            for (std::size_t line = 0; line < text.size(); line = text.find('\n', line) + 1) {
                if (std::string_view(" \n#").find(text[line]) == std::string_view::npos) {
                    const std::size_t name = line + (text.substr(line).starts_with("def ") ? 4 : 0);
                    open = &entries_[std::string(text.substr(name, text.find_first_of(" (", name) - name))];
                    open->file = file.name;
                }
                if (open) open->text += text.substr(line, text.find('\n', line) + 1 - line);
            }
        }
    }

    const Expression* find(std::string_view name) {
        const auto found = entries_.find(name);
        if (found == entries_.end()) return nullptr;
        Entry& entry = found->second;
        std::call_once(entry.parsed, [&] {
            entry.program = parse({.name = entry.file, .text = entry.text + std::string(name), .built_in = true});
        });
        return &entry.program->statements.front().value;
    }

    bool contains(std::string_view name) const { return entries_.contains(name); }

    void add_names(std::vector<std::string>& names) const {
        for (const auto& [name, entry] : entries_) names.emplace_back(name);
    }

private:
    struct Entry {
        const char* file = nullptr;
        std::string text;
        std::once_flag parsed;
        std::shared_ptr<const Program> program;
    };
    std::map<std::string, Entry, std::less<>> entries_;
};

Library& library() {
    static Library instance;
    return instance;
}

bool among(std::string_view name, std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, name) != names.end();
}

// Bare max and min are elementwise; behind a prefix or as methods they reduce.
std::string numpy_meaning(std::string_view name) {
    return (among(name, {"max", "min"}) ? "a" : "") + std::string(name);
}

}  // namespace

const Expression* library_definition(std::string_view name) { return library().find(name); }

std::string partials_name(Op op) { return fmt::format("_partials_{}", name_of(op)); }

bool is_built_in(std::string_view name) {
    return !name.starts_with('_') && (library().contains(name) || op_named(name) || dtype_named(name));
}

std::vector<std::string> built_in_names() {
    std::vector<std::string> names = op_names();
    library().add_names(names);
    for (int dtype = 0; dtype < dtype_count; ++dtype) names.emplace_back(name_of(static_cast<DType>(dtype)));
    std::erase_if(names, [](const std::string& name) { return name.starts_with('_'); });
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    return names;
}

std::vector<std::string> method_names() {
    std::istringstream words(
        "all any argmax argmin argsort astype clip conj conjugate copy cumprod cumsum diagonal dot flatten item "
        "logsumexp max mean min nanmax nanmean nanmin nansum nonzero norm prod ravel repeat reshape round searchsorted "
        "softmax squeeze std sum swapaxes take trace transpose var");
    std::vector<std::string> names;
    for (std::string word; words >> word;)
        if (is_built_in(word)) names.push_back(word);
    return names;
}

std::optional<std::string> method_named(std::string_view name) {
    static const std::vector<std::string> names = method_names();
    if (!std::ranges::binary_search(names, name)) return std::nullopt;
    return numpy_meaning(name);
}

std::optional<QualifiedName> qualified_name(const std::vector<std::string>& path) {
    std::size_t at = 0;
    if (path.size() > 1 && among(path[0], {"np", "numpy", "cp", "math", "scipy"})) ++at;
    if (path.size() > at + 1 && among(path[at], {"random", "linalg", "fft", "special", "signal", "sparse"}))
        ++at;
    else if (path.size() > at + 2 && path[at] == "lib" && path[at + 1] == "stride_tricks")
        at += 2;
    if (at == 0) return std::nullopt;
    QualifiedName name{numpy_meaning(path[at]), numpy_meaning(path[at]), at + 1};
    for (std::size_t prefix = 0; prefix < at; ++prefix)
        if (std::string own = fmt::format("_in_{}_{}", path[prefix], path[at]); library().contains(own))
            name.meaning = std::move(own);
    return name;
}

}  // namespace kiln::expr
