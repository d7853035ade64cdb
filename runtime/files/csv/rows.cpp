#include "runtime/files/csv/rows.hpp"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/locale/encoding_utf.hpp>
#include <charconv>

namespace kiln::runtime::csv {
namespace {

bool is_space(char letter) { return letter == ' ' || letter == '\t'; }
bool ends_line(char letter) { return letter == '\n' || letter == '\r'; }

std::string_view trimmed(std::string_view text) {
    constexpr std::string_view hard_space = "\xC2\xA0";
    while (!text.empty() && (is_space(text.front()) || text.starts_with(hard_space)))
        text.remove_prefix(is_space(text.front()) ? 1 : 2);
    while (!text.empty() && (is_space(text.back()) || text.ends_with(hard_space)))
        text.remove_suffix(is_space(text.back()) ? 1 : 2);
    return text;
}

std::optional<double> plain_number(std::string_view text) {
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

// Reads the number that `text` starts with, and gives its length, or 0. A byte that is no digit follows all text here.
std::size_t leading_number(std::string_view text, char mark, double& number) {
    static constexpr double tens[]{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    const char* const start = text.data();
    const bool is_negative = *start == '-';
    const char* at = start + is_negative;
    std::uint64_t whole = 0;
    const auto take_digits = [&] {
        const char* const first = at;
        for (; unsigned(*at - '0') < 10; ++at) whole = 10 * whole + unsigned(*at - '0');
        return std::size_t(at - first);
    };
    const std::size_t before = take_digits();
    if (before == 0) return 0;
    const bool has_mark = *at == mark;
    at += has_mark;
    const std::size_t after = take_digits();
    // Up to 15 digits make a whole number that a double holds, and then one division rounds as it should.
    if (before + after <= 15 && (*at | ' ') != 'e') {
        number = double(std::int64_t(whole)) / tens[after] * (1 - 2 * int(is_negative));
        return std::size_t(at - start);
    }
    if (mark != '.') return 0;
    const auto [end, error] = std::from_chars(start, start + text.size(), number);
    return error == std::errc() ? std::size_t(end - start) : 0;
}

bool equals_any(std::string_view text, std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(
        words, [&](std::string_view word) { return boost::iequals(text, word, std::locale::classic()); });
}

}  // namespace

std::string Cell::as_text() const {
    std::string own(text);
    if (is_quoted) boost::replace_all(own, "\"\"", "\"");
    // The mark that keeps a spreadsheet from taking text for a formula.
    if (own.starts_with('\'') && needs_text_mark(std::string_view(own).substr(1))) own.erase(0, 1);
    return own;
}

bool Cell::is_missing() const { return text.empty() || equals_any(text, {"NA", "N/A", "#N/A", "null", "None", "?"}); }

Text::Text(const fs::path& path)
    : source_(std::make_shared<const expr::Source>(expr::Source{path.string(), read_text(path)})) {}

void Text::refuse(const Cell& cell, const std::string& message) const {
    const auto start = std::size_t(cell.text.data() - all().data());
    // A place has 32 bits.
    if (start >> 32 != 0)
        fail(ErrorKind::File, "line {}: {}", std::ranges::count(all().substr(0, start), '\n') + 1, message);
    fail_at({source_, std::uint32_t(start), std::uint32_t(start + cell.text.size())}, ErrorKind::File, "{}", message);
}

std::string Text::checked_text(const Cell& cell) const {
    try {
        return boost::locale::conv::utf_to_utf<char>(cell.as_text(), boost::locale::conv::stop);
    } catch (const boost::locale::conv::conversion_error&) {
        refuse(cell, "this text is not UTF-8; save the file as CSV UTF-8");
    }
}

std::vector<RowReader> RowReader::in_pieces(std::size_t bytes, char decimal) const {
    // A delimiter that could be part of a number has to be found first.
    if (delimiter_ == decimal || std::string_view("0123456789+-.eE").find(delimiter_) != std::string_view::npos)
        decimal = 0;
    // A quote may hold the end of a line.
    if (rest_.find('"') != std::string_view::npos) return {{rest_, delimiter_, decimal}};
    std::vector<RowReader> pieces;
    for (std::string_view rest = rest_; !rest.empty(); rest.remove_prefix(pieces.back().rest_.size()))
        pieces.emplace_back(rest.substr(0, std::min(rest.find('\n', bytes), rest.size() - 1) + 1), delimiter_, decimal);
    return pieces;
}

Cell RowReader::next_cell() {
    // Most cells have no quote, space or other odd byte, and end at the first delimiter.
    const auto plain = std::size_t(
        std::ranges::find_if(rest_, [this](signed char letter) { return letter <= '"' || letter == delimiter_; }) -
        rest_.begin());
    if (plain == 0 || plain == rest_.size() || (rest_[plain] != delimiter_ && !ends_line(rest_[plain])))
        return next_odd_cell();
    const Cell cell{rest_.substr(0, plain)};
    rest_.remove_prefix(plain);
    return cell;
}

Cell RowReader::next_odd_cell() {
    while (!rest_.empty() && is_space(rest_[0]) && (rest_[0] != delimiter_ || delimiter_ == ' '))
        rest_.remove_prefix(1);
    std::size_t end = 0;
    if (rest_.starts_with('"')) {
        for (end = rest_.find('"', 1); end != std::string_view::npos && rest_.substr(end).starts_with("\"\"");)
            end = rest_.find('"', end + 2);
        if (end == std::string_view::npos && !open_quote) open_quote = Cell{rest_.substr(0, 1)};
        if (end == std::string_view::npos) end = 0;
    }
    const std::size_t closing = end;
    const char other = delimiter_ == ' ' ? '\t' : delimiter_;
    while (end < rest_.size() && rest_[end] != delimiter_ && rest_[end] != other && !ends_line(rest_[end])) ++end;
    const std::string_view whole = trimmed(rest_.substr(0, end));
    rest_.remove_prefix(end);
    if (closing == 0 || whole.size() != closing + 1) return {whole};
    return {trimmed(whole.substr(1, closing - 1)), true};
}

bool RowReader::next(Row& row) {
    while (!rest_.empty()) {
        row.clear();
        if (rest_.starts_with("# ") || rest_.starts_with("##"))
            rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size()));
        for (bool goes_on = true; goes_on;) {
            Cell& cell = row.emplace_back();
            const std::size_t length = decimal_ && !rest_.empty() ? leading_number(rest_, decimal_, cell.number) : 0;
            if (length > 0 && length < rest_.size() && (rest_[length] == delimiter_ || ends_line(rest_[length]))) {
                cell.text = {rest_.data(), length};
                cell.has_number = true;
                rest_.remove_prefix(length);
            } else {
                cell = next_cell();
            }
            goes_on = !rest_.empty() && !ends_line(rest_[0]);
            if (!rest_.empty()) rest_.remove_prefix(1);
        }
        const auto is_blank = [](const Cell& cell) { return cell.text.empty() && !cell.is_quoted; };
        if (delimiter_ == ' ' && is_blank(row.back())) row.pop_back();
        // Some programs quote even the cells of a blank row, and in one column that is how a gap is written.
        if (row.size() == 1 ? !is_blank(row[0]) : !std::ranges::all_of(row, &std::string_view::empty, &Cell::text))
            return true;
    }
    return false;
}

std::optional<double> NumberStyle::read(std::string_view text) const {
    if (decimal == '.' && thousands.empty())
        if (const auto number = plain_number(text)) return number;
    if (text.empty() || text.size() > 400) return std::nullopt;
    if (std::isalpha(static_cast<unsigned char>(text[0])) && equals_any(text, {"true", "false"}))
        return text.size() == 4;
    std::string plain(text.substr(text.starts_with('+') && !text.starts_with("+-")));
    if (plain.starts_with("\xE2\x88\x92")) plain.replace(0, 3, "-");
    for (std::size_t at = 0; !thousands.empty() && (at = plain.find(thousands, at)) != std::string::npos;) {
        plain.erase(at, thousands.size());
        if (std::min(plain.find_first_not_of("0123456789", at), plain.size()) != at + 3) return std::nullopt;
    }
    if (decimal != '.' && plain.find('.') != std::string::npos) return std::nullopt;
    std::ranges::replace(plain, decimal, '.');
    return plain_number(plain);
}

}  // namespace kiln::runtime::csv
