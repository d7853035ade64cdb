#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::expr {

// The values are those of kiln_error_kind. Kinds up to Limit are the user's fault.
enum class ErrorKind : std::uint8_t {
    Syntax = 1,
    Name,
    Type,
    Value,
    Index,
    File,
    Plugin,
    Limit,
    Memory = 32,
    Device,
    Io,
    Cancelled,
    Internal,
};

// Text that errors can point into. A formula inside a YAML file starts at that file's `line` and `column`.
struct Source {
    std::string name;
    std::string text;
    int line = 1;
    int column = 1;
    // Errors in the standard library are reported at the user's call instead.
    bool built_in = false;
};

struct Span {
    std::shared_ptr<const Source> source;
    std::uint32_t begin = 0;
    std::uint32_t end = 0;
};

class Error : public std::exception {
public:
    Error(ErrorKind kind, std::string message) : kind(kind), text_(std::move(message)) {}

    // An error whose message starts with its place, unless `line` is 0.
    static Error already_placed(ErrorKind kind, std::string message, int line, int column);

    // Each of these places an error that has no place yet, and leaves a placed one alone.
    Error& at(const Span& span);
    Error& at(std::string_view file, int at_line = 0, int at_column = 0);

    const char* what() const noexcept override { return text_.c_str(); }

    ErrorKind kind;
    int line = 0;
    int column = 0;

private:
    std::string text_;
    bool placed_ = false;
};

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
    throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void fail_at(const Span& span, ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
    throw Error(Error(kind, fmt::format(format, std::forward<Args>(args)...)).at(span));
}

// Runs `work`, and places at `where` any error that it throws without a place.
template <class Place, class Work>
decltype(auto) placing_errors(const Place& where, Work&& work) {
    try {
        return work();
    } catch (Error& error) {
        error.at(where);
        throw;
    }
}

// "; did you mean 'sqrt'?", or nothing when no known name is close.
std::string suggest(std::string_view name, const std::vector<std::string>& known);
// The suggestion if there is one, and otherwise the whole list.
std::string suggest_or_list(std::string_view name, const std::vector<std::string>& known);
std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

}  // namespace kiln::expr
