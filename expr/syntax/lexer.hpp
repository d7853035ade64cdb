#pragma once

#include <vector>

#include "expr/error.hpp"

namespace kiln::expr {

enum class TokenKind : std::uint8_t { Name, Keyword, Number, String, CppLambda, Symbol, Newline, Indent, Dedent, End };

struct Token {
    TokenKind kind;
    std::string_view text;
    std::uint32_t begin;

    std::uint32_t end() const { return begin + static_cast<std::uint32_t>(text.size()); }
};

// Splits Python source into tokens, the last of which is End. They point into the source's text.
std::vector<Token> tokenize(const std::shared_ptr<const Source>& source);

bool is_identifier(std::string_view text);

}  // namespace kiln::expr
