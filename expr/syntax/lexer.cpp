#include "expr/syntax/lexer.hpp"

#include <algorithm>
#include <array>

#include "expr/cpp/front_end.hpp"
#include "expr/limits.hpp"

namespace kiln::expr {
namespace {

using namespace std::string_view_literals;

constexpr std::array keywords{"False"sv,  "None"sv,   "True"sv,    "and"sv,      "as"sv,       "assert"sv, "async"sv,
                              "await"sv,  "break"sv,  "class"sv,   "continue"sv, "def"sv,      "del"sv,    "elif"sv,
                              "else"sv,   "except"sv, "finally"sv, "for"sv,      "from"sv,     "global"sv, "if"sv,
                              "import"sv, "in"sv,     "is"sv,      "lambda"sv,   "nonlocal"sv, "not"sv,    "or"sv,
                              "pass"sv,   "raise"sv,  "return"sv,  "try"sv,      "while"sv,    "with"sv,   "yield"sv};

// Longest first.
constexpr std::array long_symbols{"**="sv, "//="sv, "<<="sv, ">>="sv, "..."sv, "**"sv, "//"sv, "<<"sv,
                                  ">>"sv,  "<="sv,  ">="sv,  "=="sv,  "!="sv,  "+="sv, "-="sv, "*="sv,
                                  "/="sv,  "%="sv,  "@="sv,  "&="sv,  "|="sv,  "^="sv, "->"sv};
constexpr std::string_view short_symbols = "+-*/%@&|^~<>=()[]{},:.;";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

// The bytes of the character that starts `text` if a name may hold it: ASCII's, or an accented, Greek or Cyrillic
// letter. Pasted minus signs, quotes and spaces stay errors.
std::size_t name_character(std::string_view text) {
    if (text.empty()) return 0;
    if (is_letter(text[0]) || is_digit(text[0])) return 1;
    const auto lead = static_cast<unsigned char>(text[0]);
    const bool letter = lead >= 0xC3 && lead <= 0xD3 && text.size() > 1 && (text[1] & 0xC0) == 0x80;
    return letter && !text.starts_with("×") && !text.starts_with("÷") ? 2 : 0;
}

std::size_t name_length(std::string_view text) {
    std::size_t length = 0;
    while (const std::size_t bytes = name_character(text.substr(length))) length += bytes;
    return length;
}

class Lexer {
public:
    explicit Lexer(const std::shared_ptr<const Source>& source) : source_(source), text_(source->text) {}

    std::vector<Token> run() {
        if (rest().starts_with("\xEF\xBB\xBF")) position_ = 3;
        while (position_ < text_.size()) read_line();
        if (!brackets_.empty())
            refuse(brackets_.back(), 1, fmt::format("'{}' is never closed", text_[brackets_.back()]));
        position_ = tokens_.empty() ? 0 : tokens_.back().end();
        for (; indents_.size() > 1; indents_.pop_back()) emit(TokenKind::Dedent, 0);
        emit(TokenKind::End, 0);
        return std::move(tokens_);
    }

private:
    std::string_view rest() const { return text_.substr(position_); }
    char peek(std::size_t ahead = 0) const { return ahead < rest().size() ? rest()[ahead] : '\n'; }

    [[noreturn]] void refuse(std::size_t begin, std::size_t length, const std::string& message,
                             ErrorKind kind = ErrorKind::Syntax) const {
        fail_at({source_, static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(begin + length)}, kind, "{}",
                message);
    }

    void emit(TokenKind kind, std::size_t length) {
        tokens_.push_back({kind, rest().substr(0, length), static_cast<std::uint32_t>(position_)});
        position_ += length;
    }

    void skip_blanks() {
        position_ = std::min(text_.find_first_not_of(" \t\r\f", position_), text_.size());
        // C++'s comments may come before a C++ lambda, and after it.
        const bool is_cpp = rest().starts_with("//") && (tokens_.empty() || tokens_[0].kind == TokenKind::CppLambda);
        if (peek() == '#' || is_cpp) position_ = std::min(text_.find('\n', position_), text_.size());
    }

    // One logical line: brackets and backslashes carry it over line ends.
    void read_line() {
        const std::size_t start = position_;
        skip_blanks();
        if (peek() != '\n') {
            indent_to(text_.substr(start, position_ - start));
            while (position_ < text_.size() && (peek() != '\n' || !brackets_.empty())) {
                if (peek() == '\n')
                    ++position_;
                else
                    read_token();
                skip_blanks();
            }
            // A backslash alone gives no token.
            if (!tokens_.empty()) tokens_.push_back({TokenKind::Newline, {}, tokens_.back().end()});
        }
        position_ = std::min(position_ + 1, text_.size());
    }

    // The first line sets the margin, so that a formula may be indented as a whole.
    void indent_to(std::string_view indent) {
        if (indents_.empty()) indents_.push_back(indent);
        if (indent != indents_.back() && indent.starts_with(indents_.back())) {
            indents_.push_back(indent);
            emit(TokenKind::Indent, 0);
        }
        for (; indents_.size() > 1 && indent.size() < indents_.back().size(); indents_.pop_back())
            emit(TokenKind::Dedent, 0);
        if (indent != indents_.back()) refuse(position_, 1, "this line's indentation matches no line above it");
    }

    bool follows_value() const {
        if (tokens_.empty()) return false;
        const Token& last = tokens_.back();
        return last.kind == TokenKind::Name || last.kind == TokenKind::String || last.text == ")" || last.text == "]" ||
               last.text == "}";
    }

    void read_token() {
        const char c = peek();
        if (c == '\\' && (peek(1) == '\n' || (peek(1) == '\r' && peek(2) == '\n'))) {
            position_ = std::min(text_.find('\n', position_), text_.size() - 1) + 1;
        } else if (is_digit(c) || (c == '.' && is_digit(peek(1)))) {
            read_number();
        } else if (const std::size_t length = name_length(rest())) {
            if (length > max_name_bytes)
                refuse(position_, length, "this name is past the limit of 256 bytes", ErrorKind::Limit);
            const bool keyword = std::ranges::binary_search(keywords, rest().substr(0, length));
            emit(keyword ? TokenKind::Keyword : TokenKind::Name, length);
        } else if (c == '"' || c == '\'') {
            read_string();
        } else if (const std::size_t lambda = c == '[' && !follows_value() ? scan_cpp_lambda(source_, position_) : 0) {
            emit(TokenKind::CppLambda, lambda);
        } else {
            read_symbol();
        }
    }

    // Takes everything that could belong to the number; the parser refuses what is malformed.
    void read_number() {
        const bool decimal = !rest().starts_with("0x") && !rest().starts_with("0X");
        std::size_t length = 1;
        for (;; ++length) {
            const char c = peek(length), before = peek(length - 1);
            const bool exponent_sign = decimal && (c == '+' || c == '-') && (before == 'e' || before == 'E');
            if (!is_digit(c) && !is_letter(c) && c != '.' && !exponent_sign) break;
        }
        emit(TokenKind::Number, length);
    }

    void read_string() {
        const std::string quote(peek(1) == peek() && peek(2) == peek() ? 3 : 1, peek());
        std::size_t length = quote.size();
        while (length >= rest().size() || !rest().substr(length).starts_with(quote)) {
            if (length >= rest().size() || (quote.size() == 1 && peek(length) == '\n'))
                refuse(position_, 1, "this string is never closed");
            length += peek(length) == '\\' ? 2 : 1;
        }
        emit(TokenKind::String, length + quote.size());
    }

    void read_symbol() {
        for (const std::string_view symbol : long_symbols)
            if (rest().starts_with(symbol)) return emit(TokenKind::Symbol, symbol.size());
        const char c = peek();
        if (short_symbols.find(c) == std::string_view::npos) refuse_character();
        if (c == '(' || c == '[' || c == '{') {
            brackets_.push_back(position_);
            if (brackets_.size() > max_nesting)
                refuse(position_, 1, "the formula is past the limit of nesting 200 deep", ErrorKind::Limit);
        } else if (const std::size_t kind = ")]}"sv.find(c); kind != std::string_view::npos) {
            if (brackets_.empty()) refuse(position_, 1, fmt::format("'{}' closes nothing", c));
            if (text_[brackets_.back()] != "([{"[kind])
                refuse(position_, 1, fmt::format("'{}' does not close '{}'", c, text_[brackets_.back()]));
            brackets_.pop_back();
        }
        emit(TokenKind::Symbol, 1);
    }

    [[noreturn]] void refuse_character() const {
        std::size_t length = 1;
        while (length < 4 && (peek(length) & 0xC0) == 0x80) ++length;
        const auto byte = static_cast<unsigned char>(peek());
        if (byte < ' ' || (byte > '~' && length == 1))
            refuse(position_, 1, fmt::format("unexpected byte 0x{:02X}; a formula is UTF-8 text", byte));
        refuse(position_, length,
               fmt::format("unexpected character '{}'{}", rest().substr(0, length),
                           length > 1 ? "; operators, quotes and spaces must be plain ASCII" : ""));
    }

    std::shared_ptr<const Source> source_;
    std::string_view text_;
    std::size_t position_ = 0;
    std::vector<std::string_view> indents_;
    std::vector<std::size_t> brackets_;
    std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(const std::shared_ptr<const Source>& source) {
    if (source->text.size() > max_source_bytes)
        throw Error(Error(ErrorKind::Limit, "the formula is past the limit of 1 MiB of source").at(source->name));
    return Lexer(source).run();
}

bool is_identifier(std::string_view text) {
    return !text.empty() && !is_digit(text[0]) && name_length(text) == text.size() &&
           !std::ranges::binary_search(keywords, text);
}

}  // namespace kiln::expr
