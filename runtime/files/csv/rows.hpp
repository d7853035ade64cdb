#pragma once

// Cutting a table's text into rows and cells, and cells into numbers.

#include <optional>

#include "runtime/files/files.hpp"

namespace kiln::runtime::csv {

// Without its quotes and the spaces round it.
struct Cell {
    // With doubled quotes made single. It must be UTF-8.
    std::string as_text() const;
    bool is_missing() const;

    std::string_view text;
    bool is_quoted = false;
    // A plain number is read as it is cut out, which saves a pass over it.
    bool has_number = false;
    double number = 0;
};
using Row = std::vector<Cell>;

class Text {
public:
    explicit Text(const fs::path& path);

    [[noreturn]] void refuse(const Cell& cell, const std::string& message) const;
    std::string checked_text(const Cell& cell) const;
    std::string_view all() const { return source_->text; }

private:
    std::shared_ptr<const expr::Source> source_;
};

class RowReader {
public:
    // A space as the delimiter stands for any run of spaces and tabs. With a `decimal` mark, cells get their numbers.
    RowReader(std::string_view text, char delimiter, char decimal = 0)
        : rest_(text), delimiter_(delimiter), decimal_(decimal) {}

    // Skips rows with nothing in them, and comments. False at the end.
    bool next(Row& row);
    // The rows that are left, cut between lines about every `bytes`.
    std::vector<RowReader> in_pieces(std::size_t bytes, char decimal) const;
    // The start of the first quote that was never closed.
    std::optional<Cell> open_quote;

private:
    Cell next_cell();
    Cell next_odd_cell();

    std::string_view rest_;
    char delimiter_, decimal_;
};

struct NumberStyle {
    std::optional<double> read(std::string_view text) const;

    char decimal = '.';
    std::string thousands = {};
};

}  // namespace kiln::runtime::csv
