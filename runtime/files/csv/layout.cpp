#include "runtime/files/csv/layout.hpp"

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <charconv>
#include <map>

namespace kiln::runtime::csv {
namespace {

constexpr std::size_t sampled_rows = 200;

bool is_any_number(const Cell& cell) {
    return NumberStyle{'.', ","}.read(cell.text) || NumberStyle{',', "."}.read(cell.text);
}

struct Sample {
    Sample(std::string_view text, char delimiter) {
        RowReader reader(text, delimiter);
        std::map<std::size_t, std::size_t> counts;
        for (Row row; rows.size() < sampled_rows && reader.next(row);) {
            rows.push_back(row);
            // Of widths that are as common, a later one is the table's, and an earlier one a title's.
            if (++counts[row.size()] >= regular) std::tie(width, regular) = std::pair(row.size(), counts[row.size()]);
        }
        for (const Cell& cell : rows.empty() ? Row{} : rows.back()) numbers += is_any_number(cell);
    }

    std::vector<Row> rows;
    // The commonest number of cells, the rows that have it, and the numbers in the last row.
    std::size_t width = 0, regular = 0, numbers = 0;
};

char find_delimiter(std::string_view text) {
    char best = ',';
    std::size_t most = 0;
    for (const char candidate : {'\t', ';', '|', ','})
        if (const Sample sample(text, candidate); sample.width > 1 && sample.regular > most)
            std::tie(best, most) = std::pair(candidate, sample.regular);
    const Sample chosen(text, best), spaced(text, ' ');
    const bool is_all_numbers = spaced.numbers == spaced.width && chosen.numbers < chosen.width && best == ',';
    return spaced.width > 1 && spaced.numbers > 0 && (most == 0 || is_all_numbers) ? ' ' : best;
}

// Three digits after the mark could be thousands, so the first number of any other form decides.
char find_decimal(const Text& text, std::string_view table, char delimiter) {
    const bool points_may_group = delimiter == ';';
    if (table.find(delimiter == ',' ? '"' : ',') == std::string_view::npos &&
        (!points_may_group || table.find('.') == std::string_view::npos))
        return '.';
    std::optional<Cell> doubtful;
    RowReader reader(table, delimiter);
    for (Row row; reader.next(row);) {
        // A title or a name may have a number in it too, but then it is nearly alone in its row.
        if (row.size() > 2 && std::ranges::count(row, true, [](const Cell& cell) { return !cell.text.empty(); }) < 2)
            continue;
        for (const Cell& cell : row) {
            if (cell.text.find_first_of(".,") == std::string_view::npos || !is_any_number(cell)) continue;
            const std::size_t mark = cell.text.find_last_of(".,"), digits = cell.text.find_first_not_of("+-");
            const bool may_group = mark + 4 == cell.text.size() && mark > digits && mark <= digits + 3 &&
                                   cell.text[digits] != '0' && (cell.text[mark] == ',' || points_may_group);
            if (!may_group)
                return NumberStyle{'.', ","}.read(cell.text) && cell.text[digits] != '0' ? '.' : cell.text[mark];
            if (!doubtful) doubtful = cell;
        }
    }
    if (doubtful)
        text.refuse(*doubtful, fmt::format("'{}' may have decimals or thousands; set the option decimal or thousands",
                                           doubtful->text));
    return '.';
}

std::string text_option(const Value& options, const char* name) {
    const Value given = find_field(options, name);
    return given ? expr::placing_errors(std::string("the option ") + name, [&] { return as_string(given); }) : "";
}

char delimiter_named(const std::string& name) {
    static const std::map<std::string, char> names{
        {"tab", '\t'}, {"\\t", '\t'}, {"space", ' '}, {"comma", ','}, {"semicolon", ';'}};
    if (!names.contains(name) && (name.size() != 1 || name.find_first_of("\"\r\n") == 0))
        fail(ErrorKind::Value, "a delimiter is one character, or tab or space; not '{}'", name);
    return names.contains(name) ? names.at(name) : name[0];
}

NumberStyle style_of(const Text& text, std::string_view table, char delimiter, const Value& options) {
    const std::string decimal = text_option(options, "decimal"), thousands = text_option(options, "thousands");
    if ((!decimal.empty() && decimal != "." && decimal != ",") || (!decimal.empty() && decimal == thousands))
        fail(ErrorKind::Value, "decimal is '.' or ',', and differs from thousands");
    return {!decimal.empty()   ? decimal[0]
            : thousands == "." ? ','
            : thousands == "," ? '.'
                               : find_decimal(text, table, delimiter),
            thousands};
}

std::string_view without_lines(std::string_view text, std::int64_t count) {
    for (; count > 0 && !text.empty(); --count) {
        text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size()));
        text.remove_prefix(text.starts_with("\r\n") ? 2 : !text.empty());
    }
    return text;
}

// Tells the rows above the data from the data.
class Top {
public:
    Top(const Text& text, const Sample& sample, const NumberStyle& style)
        : text_(text), sample_(sample), style_(style) {
        for (std::size_t column = 0; column < sample.width; ++column) {
            std::ptrdiff_t lead = 0;
            for (std::size_t at = sample.rows.size() / 2; at < sample.rows.size(); ++at)
                if (const Row& row = sample.rows[at]; row.size() == sample.width && !row[column].is_missing())
                    lead += is_number(row[column]) ? 1 : -1;
            holds_text.push_back(lead < 0);
        }
    }

    // The row of names, if there is one, and the first of data.
    std::pair<std::optional<std::size_t>, std::size_t> find(const Value& header) const {
        const std::vector<Row>& rows = sample_.rows;
        std::size_t first = 0;
        while (first + 1 < rows.size() && is_title(rows[first])) ++first;
        if (header)
            return as_float(header) != 0 ? std::pair(std::optional(first), first + 1)
                                         : std::pair(std::optional<std::size_t>(), first);
        if (std::ranges::count(holds_text, false) == 0) {
            const bool has_names = names_text(first);
            return {has_names ? std::optional(first) : std::nullopt, first + has_names};
        }
        std::optional<std::size_t> names;
        std::size_t data = first;
        // Below the names there may be units, or more names; above them, notes with fewer cells.
        for (; data < rows.size() && !is_data(rows[data]); ++data)
            if (!names || filled(rows[data]) > filled(rows[*names])) names = data;
        for (std::size_t at = names.value_or(data); at < data; ++at)
            if (has_number(rows[at]) || rows[at].size() > sample_.width) refuse_row(rows[at]);
        if (!names && data + 1 < rows.size() && counts_columns(rows[data], rows[data + 1])) refuse_row(rows[data]);
        return {names, data};
    }

    std::vector<bool> holds_text;

private:
    static std::size_t filled(const Row& row) {
        return std::ranges::count(row, false, [](const Cell& cell) { return cell.text.empty(); });
    }
    bool is_number(const Cell& cell) const { return style_.read(cell.text) || is_any_number(cell); }
    bool has_number(const Row& row) const {
        for (std::size_t column = 0; column < std::min(row.size(), sample_.width); ++column)
            if (!holds_text[column] && is_number(row[column])) return true;
        return false;
    }
    // A short row of numbers is damaged data, and no title.
    bool is_title(const Row& row) const {
        return !is_number(row[0]) &&
               (row.size() < sample_.width ? filled(row) <= 2 || row.size() + 1 < sample_.width
                                           : sample_.width > 2 && filled(row) == 1 && !holds_text[0] &&
                                                 !row[0].is_missing() && !has_number(row));
    }
    bool is_data(const Row& row) const {
        if (row.size() != sample_.width)
            return std::ranges::all_of(row, [&](const Cell& cell) { return is_number(cell); });
        for (std::size_t column = 0; column < row.size(); ++column)
            if (!holds_text[column] && !row[column].is_missing() && !is_number(row[column])) return false;
        return has_number(row) || filled(row) > 1 || row.size() <= 2;
    }
    // As pandas names columns that have no names.
    bool counts_columns(const Row& row, const Row& next) const {
        const std::size_t index = row[0].text.empty();
        for (std::size_t column = index; column < row.size(); ++column)
            if (row[column].text != std::to_string(column - index)) return false;
        return row.size() > 1 + index &&
               std::ranges::all_of(next.begin() + std::ptrdiff_t(index), next.end(), [&](const Cell& cell) {
                   return cell.text.find(style_.decimal) != std::string_view::npos;
               });
    }
    // Among labels that all recur, a first one that does not is the column's name.
    bool names_text(std::size_t first) const {
        std::map<std::string_view, int> counts;
        for (std::size_t at = first + 1; at < sample_.rows.size(); ++at) ++counts[sample_.rows[at][0].text];
        if (counts.contains(sample_.rows[first][0].text)) return false;
        if (counts.empty()) fail(ErrorKind::File, "has no rows of data");
        if (std::ranges::any_of(counts, [](const auto& count) { return count.second == 1; }))
            refuse_row(sample_.rows[first]);
        return true;
    }
    [[noreturn]] void refuse_row(const Row& row) const {
        text_.refuse(row[0],
                     "this row may be names or data; set the option header to true or false, or skip lines with skip");
    }

    const Text& text_;
    const Sample& sample_;
    const NumberStyle& style_;
};

}  // namespace

Layout::Layout(const Text& text, const Value& options) {
    const Value skip = find_field(options, "skip");
    std::string_view table = without_lines(text.all(), skip ? as_int(skip) : 0);
    std::string named = text_option(options, "delimiter");
    if (table.starts_with("sep=") && table.find_first_of("\r\n") == 5) {
        if (named.empty()) named = table.substr(4, 1);
        table = without_lines(table, 1);
    }
    delimiter = named.empty() ? find_delimiter(table) : delimiter_named(named);
    // One column of decimal commas looks like two of whole numbers.
    if (named.empty() && delimiter == ',' && text_option(options, "decimal") == "," &&
        table.find('"') == std::string_view::npos)
        delimiter = ';';
    const Sample sample(table, delimiter);
    if (sample.rows.empty()) fail(ErrorKind::File, "has no rows of data");
    const auto is_two_whole_numbers = [](const Row& row) {
        return row.size() <= 2 && row[0].text.find_first_not_of("+-0123456789") == std::string_view::npos &&
               row.back().text.find_first_not_of("-0123456789") == std::string_view::npos;
    };
    if (named.empty() && delimiter == ',' && sample.width == 2 && sample.rows[0].size() == 1 &&
        !is_any_number(sample.rows[0][0]) &&
        std::all_of(sample.rows.begin() + 1, sample.rows.end(), is_two_whole_numbers))
        text.refuse(sample.rows[1][0],
                    "this may be two columns, or one with decimal commas; set the option delimiter or decimal to ','");
    style = style_of(text, table, delimiter, options);

    const Top top(text, sample, style);
    const auto [names, first] = top.find(find_field(options, "header"));
    for (std::size_t column = 0; column < sample.width; ++column) {
        const bool is_named = names && column < sample.rows[*names].size();
        columns.push_back({is_named ? text.checked_text(sample.rows[*names][column]) : "", top.holds_text[column]});
    }
    for (const std::size_t column : columns_named(find_field(options, "text"))) columns[column].is_text = true;
    rows = RowReader(table, delimiter);
    Row skipped;
    for (std::size_t at = 0; at < first; ++at) rows.next(skipped);
}

std::vector<std::size_t> Layout::columns_named(const Value& wanted) const {
    std::vector<std::string> names(columns.size());
    std::ranges::transform(columns, names.begin(), &Column::name);
    const auto count = std::ssize(names);
    const auto at_number = [&](std::int64_t number, bool may_be_end) {
        if (number < -count || number >= count + may_be_end)
            fail(ErrorKind::Index, "has no column {}; its columns are 0 to {}", number, count - 1);
        return std::size_t(number < 0 ? number + count : number);
    };
    const auto matching = [&](const std::string& name) {
        std::vector<std::size_t> exact, loose;
        for (std::size_t column = 0; column < names.size() && !name.empty(); ++column)
            if (boost::iequals(names[column], name, std::locale::classic()))
                (names[column] == name ? exact : loose).push_back(column);
        return exact.empty() ? loose : exact;
    };
    // A range of names takes its last, and one of numbers does not.
    const auto position = [&](const std::string& name, bool is_end) {
        const std::vector<std::size_t> found = matching(name);
        if (found.size() > 1) fail(ErrorKind::Name, "has several columns named '{}'; pick one by its number", name);
        if (!found.empty()) return found[0] + is_end;
        std::int64_t number = 0;
        if (name.empty() ||
            std::from_chars(name.data(), name.data() + name.size(), number).ptr != name.data() + name.size())
            fail(ErrorKind::Name, "has no column '{}'{}", name,
                 std::ranges::all_of(names, &std::string::empty) ? "; it has no row of names"
                                                                 : expr::suggest_or_list(name, names));
        return at_number(number, is_end);
    };

    if (!wanted) return {};
    if (is_number(wanted)) return {at_number(as_int(wanted), false)};
    std::vector<std::size_t> found;
    Values parts = wanted->items;
    if (wanted->kind == KILN_KIND_STRING) {
        const std::string& name = wanted->text;
        const std::size_t colon = name.find(':');
        if (!matching(name).empty() || name.find_first_of(",:") == std::string::npos) return {position(name, false)};
        if (name.find(',') == std::string::npos) {
            const std::size_t end = colon + 1 == name.size() ? columns.size() : position(name.substr(colon + 1), true);
            for (std::size_t column = colon == 0 ? 0 : position(name.substr(0, colon), false); column < end; ++column)
                found.push_back(column);
            return found;
        }
        std::vector<std::string> pieces;
        for (const std::string& piece : boost::split(pieces, name, boost::is_any_of(",")))
            parts.push_back(make_string(boost::trim_copy(piece)));
    }
    for (const Value& part : parts) std::ranges::copy(columns_named(part), std::back_inserter(found));
    return found;
}

}  // namespace kiln::runtime::csv
