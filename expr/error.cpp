#include "expr/error.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>

namespace kiln::expr {
namespace {

constexpr std::size_t context_width = 100;

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }

int character_count(std::string_view text) { return static_cast<int>(std::ranges::count_if(text, starts_character)); }

// Edit distance, where swapping two neighbours is one edit and case is free.
std::size_t distance(std::string_view a, std::string_view b) {
    const auto same = [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); };
    std::vector<std::size_t> older(b.size() + 1), above(b.size() + 1), row(b.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (std::size_t i = 1; i <= a.size(); ++i) {
        older.swap(above);
        above.swap(row);
        row[0] = i;
        for (std::size_t j = 1; j <= b.size(); ++j) {
            row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (same(a[i - 1], b[j - 1]) ? 0 : 1)});
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                row[j] = std::min(row[j], older[j - 2] + 1);
        }
    }
    return row.back();
}

}  // namespace

Error Error::already_placed(ErrorKind kind, std::string message, int line, int column) {
    Error error(kind, std::move(message));
    error.placed_ = line > 0;
    error.line = line;
    error.column = column;
    return error;
}

Error& Error::at(const Span& span) {
    if (placed_ || !span.source || span.source->built_in) return *this;
    const std::string_view text = span.source->text;
    const std::size_t begin = std::min<std::size_t>(span.begin, text.size());
    const std::size_t line_start = text.substr(0, begin).rfind('\n') + 1;
    const std::size_t line_end = std::min(text.find_first_of("\r\n", begin), text.size());
    at(span.source->name, span.source->line + static_cast<int>(std::ranges::count(text.substr(0, begin), '\n')),
       span.source->column + character_count(text.substr(line_start, begin - line_start)));

    std::size_t first = begin - std::min(begin - line_start, context_width);
    std::size_t last = std::min(line_end, begin + context_width);
    while (first < begin && !starts_character(text[first])) ++first;
    while (last < line_end && !starts_character(text[last])) ++last;
    std::string shown(text.substr(first, last - first));
    std::ranges::replace_if(shown, [](unsigned char byte) { return byte < ' '; }, ' ');
    const int marked = character_count(text.substr(begin, std::clamp<std::size_t>(span.end, begin, last) - begin));
    text_ += fmt::format("\n{}\n{}^{}", shown, std::string(character_count(text.substr(first, begin - first)), ' '),
                         std::string(std::max(marked - 1, 0), '~'));
    return *this;
}

Error& Error::at(std::string_view file, int at_line, int at_column) {
    // A plugin's message may name the file already.
    if (placed_ || (at_line == 0 && text_.starts_with(std::string(file) + ": "))) return *this;
    placed_ = true;
    line = at_line;
    column = at_column;
    std::string place(file);
    if (line > 0) place += fmt::format(":{}", line);
    if (column > 0) place += fmt::format(":{}", column);
    text_ = fmt::format("{}: {}", place, text_);
    return *this;
}

std::string suggest(std::string_view name, const std::vector<std::string>& known) {
    if (name.size() > context_width) return {};
    const std::string* best = nullptr;
    // Of names equally far, the one with the longest shared beginning wins: 'sqr' is nearer to 'sqrt' than to 'qr'.
    std::pair<std::size_t, std::ptrdiff_t> best_score{(name.size() + 1) / 3, name.size() + 1};
    for (const std::string& candidate : known) {
        if (std::max(name.size(), candidate.size()) - std::min(name.size(), candidate.size()) > best_score.first)
            continue;
        const std::pair score(distance(name, candidate), name.end() - std::ranges::mismatch(name, candidate).in1);
        if (score < best_score) {
            best_score = score;
            best = &candidate;
        }
    }
    return best ? fmt::format("; did you mean '{}'?", *best) : std::string();
}

std::string suggest_or_list(std::string_view name, const std::vector<std::string>& known) {
    std::string nearest = suggest(name, known);
    if (!nearest.empty()) return nearest;
    return known.empty() ? "; there are none" : "; known: " + join(known);
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
    std::string text;
    for (const std::string& part : parts) text.append(&part == parts.data() ? "" : separator).append(part);
    return text;
}

}  // namespace kiln::expr
