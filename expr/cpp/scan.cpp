// Finds where a C++ lambda ends. What it refuses keeps Clang away from files and from unbounded work.

#include <algorithm>
#include <array>
#include <utility>

#include "expr/cpp/front_end.hpp"
#include "expr/limits.hpp"

namespace kiln::expr {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t longest_lambda = 64 << 10;
constexpr std::string_view blanks = " \t\r\n";
constexpr std::array refused_words{"asm"sv,      "catch"sv,      "co_await"sv,     "co_return"sv,
                                   "co_yield"sv, "const_cast"sv, "delete"sv,       "dynamic_cast"sv,
                                   "enum"sv,     "extern"sv,     "goto"sv,         "namespace"sv,
                                   "new"sv,      "nullptr"sv,    "operator"sv,     "reinterpret_cast"sv,
                                   "requires"sv, "static"sv,     "struct"sv,       "switch"sv,
                                   "template"sv, "this"sv,       "thread_local"sv, "throw"sv,
                                   "try"sv,      "typeid"sv,     "union"sv,        "volatile"sv,
                                   "_Pragma"sv};

bool is_word_character(char c) {
    return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

class Scanner {
public:
    Scanner(const std::shared_ptr<const Source>& source, std::size_t begin)
        : source_(source), text_(source->text), begin_(begin), at_(begin) {}

    std::size_t run() {
        const std::size_t closer = text_.find_first_of("[]\n", begin_ + 1);
        if (closer == std::string_view::npos || text_[closer] != ']') return 0;
        const bool captures = text_.find_first_not_of(blanks, begin_ + 1) != closer;
        const std::size_t next = text_.find_first_not_of(captures ? " \t" : blanks, closer + 1);
        if (next == std::string_view::npos || (captures ? "({"sv : "({<"sv).find(text_[next]) == std::string_view::npos)
            return 0;
        if (captures) refuse(closer + 1 - begin_, "captures are not supported; pass the values as arguments");
        for (at_ = next; !has_ended_;) step();
        return at_ - begin_;
    }

private:
    [[noreturn]] void refuse(std::size_t length, const std::string& message, ErrorKind kind = ErrorKind::Syntax) const {
        fail_at({source_, std::uint32_t(at_), std::uint32_t(at_ + length)}, kind, "{}", message);
    }

    void skip_to(std::string_view closer, std::size_t from) {
        const std::size_t end = std::min(text_.find(closer, at_ + from), text_.size());
        // A backslash would carry a comment on, for Clang but not for us.
        if (const std::size_t joiner = text_.substr(0, end).find('\\', at_); joiner != std::string_view::npos)
            at_ = joiner;
        else
            at_ = std::min(end + closer.size(), text_.size());
    }

    void step() {
        if (at_ >= text_.size() || at_ - begin_ > longest_lambda) {
            const bool is_long = std::exchange(at_, begin_) < text_.size();
            is_long ? refuse(1, "this C++ lambda is past the limit of 64 KiB", ErrorKind::Limit)
                    : refuse(1, "this C++ lambda's body is never closed");
        }
        const std::string_view rest = text_.substr(at_);
        if (rest.starts_with("//")) return skip_to("\n", 2);
        if (rest.starts_with("/*")) return skip_to("*/", 2);
        if (is_word_character(rest[0])) return word(rest);
        // Clang's time grows with the square of an expression's depth.
        symbols_ = rest[0] == ';' ? 0 : symbols_ + (blanks.find(rest[0]) == std::string_view::npos);
        if (symbols_ > 2000) refuse(1, "this statement is past the limit of 2,000 operators", ErrorKind::Limit);
        switch (rest[0]) {
        case '#': refuse(1, "preprocessor directives are not supported");
        case '[': refuse(1, "arrays and nested lambdas are not supported in a C++ lambda, which works on one element");
        case '"':
        case '\'': refuse(1, "strings and characters are not supported in a C++ lambda");
        case '\\': refuse(1, "a backslash is not supported in a C++ lambda");
        case '(':
        case '{':
            has_body_ |= depth_ == 0 && rest[0] == '{';
            if (++depth_ > max_nesting)
                refuse(1, "the formula is past the limit of nesting 200 deep", ErrorKind::Limit);
            break;
        case ')':
        case '}':
            if (--depth_ < 0) refuse(1, fmt::format("'{}' closes nothing", rest[0]));
            has_ended_ = has_body_ && depth_ == 0;
            break;
        default: break;
        }
        ++at_;
    }

    void word(std::string_view rest) {
        const bool is_number = rest[0] >= '0' && rest[0] <= '9';
        std::size_t length = 1;
        const auto goes_on = [&](std::size_t at) { return at < rest.size() && is_word_character(rest[at]); };
        while (goes_on(length) || (is_number && goes_on(length + 1) && (rest[length] == '\'' || rest[length] == '.')))
            ++length;
        const std::string_view name = rest.substr(0, length);
        const bool uses_std = name == "namespace" && rest.starts_with("namespace std;");
        if ((std::ranges::count(refused_words, name) > 0 && !uses_std) || name.starts_with("__") ||
            (name == "class" && has_body_))
            refuse(length, fmt::format("'{}' is not supported in a C++ lambda", name));
        at_ += length;
    }

    std::shared_ptr<const Source> source_;
    std::string_view text_;
    std::size_t begin_, at_;
    int depth_ = 0, symbols_ = 0;
    bool has_body_ = false, has_ended_ = false;
};

}  // namespace

std::size_t scan_cpp_lambda(const std::shared_ptr<const Source>& source, std::size_t begin) {
    return Scanner(source, begin).run();
}

}  // namespace kiln::expr
