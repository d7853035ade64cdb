// A text file of transactions.

#include <locale>

#include "baskets.hpp"

namespace itemsets {
namespace {

constexpr auto npos = std::string_view::npos;
// Any run of spaces and tabs.
constexpr char blanks = ' ';
constexpr std::string_view hard_space = "\xC2\xA0";
constexpr std::int64_t lines_between_reports = 1 << 16;

struct Line {
    template <class... Parts>
    [[noreturn]] void refuse(const Parts&... parts) const {
        throw kiln::Error(KILN_ERROR_FILE, kiln::text(path, ":", number, ": ", parts...), int(number));
    }

    std::string_view path, text;
    std::int64_t number;
};

// Without the first `skip`, and comments.
std::vector<Line> lines_of(std::string_view path, std::string_view text, std::int64_t skip) {
    std::vector<Line> lines;
    for (std::int64_t number = 1; !text.empty(); ++number) {
        const std::string_view line = kiln::take_line(text);
        if (number > skip && !line.starts_with("# ") && !line.starts_with("##")) lines.push_back({path, line, number});
    }
    return lines;
}

std::string_view trimmed(std::string_view text) {
    for (std::size_t before = npos; before != text.size();) {
        before = text.size();
        for (const std::string_view space : {std::string_view(" "), std::string_view("\t"), hard_space}) {
            if (text.starts_with(space)) text.remove_prefix(space.size());
            if (text.ends_with(space)) text.remove_suffix(space.size());
        }
    }
    return text;
}

// Takes a cell that starts with a quote off `rest`. Two quotes in it stand for one.
std::string take_quoted(std::string_view& rest, const Line& line) {
    for (std::string cell;; cell += '"') {
        const std::size_t closing = rest.find('"', 1);
        if (closing == npos) line.refuse("a quote is not closed");
        cell += rest.substr(1, closing - 1);
        rest.remove_prefix(closing + 1);
        if (!rest.starts_with('"')) return cell;
    }
}

std::string with_plain_spaces(std::string text) {
    for (std::size_t at = 0; (at = text.find(hard_space, at)) != npos;) text.replace(at, hard_space.size(), " ");
    return text;
}

// Its cells that are not empty.
void split(const Line& line, char delimiter, std::vector<std::string>& cells) {
    const auto is_delimiter = [&](char c) { return c == delimiter || (delimiter == blanks && c == '\t'); };
    cells.clear();
    for (std::string_view rest = line.text; !rest.empty(); rest.remove_prefix(!rest.empty())) {
        while (rest.starts_with(' ')) rest.remove_prefix(1);
        const bool is_quoted = rest.starts_with('"');
        const std::string quoted = is_quoted ? take_quoted(rest, line) : std::string();
        const std::string_view plain(rest.begin(), std::ranges::find_if(rest, is_delimiter));
        rest.remove_prefix(plain.size());
        if (is_quoted && !trimmed(plain).empty()) line.refuse("'", plain.substr(0, 40), "' follows a closing quote");
        if (const std::string_view cell = trimmed(is_quoted ? quoted : plain); !cell.empty())
            cells.push_back(with_plain_spaces(std::string(cell)));
    }
}

char delimiter_named(const std::string& word) {
    kiln::require(word.size() == 1 || word == "tab" || word == "space",
                  "delimiter must be one character, tab or space, not '", word, "'");
    return word == "tab" ? '\t' : word == "space" ? blanks : word[0];
}

// A spreadsheet's first line may be "sep=;".
char take_declared_delimiter(std::vector<Line>& lines) {
    if (lines.empty() || lines[0].text.size() != 5 || !lines[0].text.starts_with("sep=")) return 0;
    const char delimiter = lines[0].text[4];
    lines.erase(lines.begin());
    return delimiter;
}

char delimiter_in(const std::vector<Line>& lines) {
    char found = 0;
    const auto name = [](char c) {
        return c == ',' ? "a comma" : c == ';' ? "a semicolon" : c == '|' ? "a bar" : "a tab";
    };
    for (const Line& line : lines) {
        bool is_quoted = false;
        for (const char c : trimmed(line.text)) {
            is_quoted ^= c == '"';
            if (is_quoted || c == found || (c != ',' && c != ';' && c != '|' && c != '\t')) continue;
            if (found)
                line.refuse(name(c), " comes after ", name(found),
                            ", and either might part items; give the option delimiter");
            found = c;
        }
    }
    return found ? found : blanks;
}

// Looks for signs that a file is not what it is being read as.
class Doubts {
public:
    void see(Item item, const Line& line) {
        if (first_line_ == 0) first_line_ = line.number;
        if (item == std::ssize(last_lines_)) last_lines_.push_back(0);
        if (last_lines_[item] == line.number && first_repeat_ == 0) first_repeat_ = line.number;
        if (last_lines_[item] == first_line_ && line.number != first_line_) is_first_line_apart_ = false;
        last_lines_[item] = line.number;
    }

    void warn(const Job& job, std::int64_t transactions) const {
        if (is_first_line_apart_ && transactions >= 10)
            job.run.warn(kiln::text(
                "line ", first_line_,
                " shares no item with another; if it is a title or a header, leave it out with the option skip"));
        if (first_repeat_ != 0)
            job.run.warn(kiln::text("line ", first_repeat_,
                                    " repeats an item, which counts once; if this is a table with a column for each "
                                    "item, load it as a matrix"));
    }

private:
    // On which each item was seen.
    std::vector<std::int64_t> last_lines_;
    std::int64_t first_line_ = 0, first_repeat_ = 0;
    bool is_first_line_apart_ = true;
};

void warn_of_near_twins(const Job& job, const std::vector<std::string>& names) {
    std::unordered_map<std::string, std::string_view> seen;
    for (const std::string& name : names) {
        std::string plain = name.substr(0, name.find_last_not_of('.') + 1);
        for (char& letter : plain) letter = std::tolower(letter, std::locale::classic());
        if (const auto [twin, is_new] = seen.try_emplace(plain, name); !is_new)
            return job.run.warn(kiln::text("'", twin->second, "' and '", name, "' count as different items"));
    }
}

}  // namespace

Value read_transactions(const Job& job) {
    const std::string path = job.input("path").as_string();
    const Value file = kiln::read_text(path);
    std::vector<Line> lines = lines_of(path, file.as_view(), job.has("skip") ? job.input("skip").as_int() : 0);
    const char declared = take_declared_delimiter(lines);
    const char delimiter = job.has("delimiter") ? delimiter_named(job.input("delimiter").as_string())
                           : declared           ? declared
                                                : delimiter_in(lines);
    const bool has_pairs = job.input("layout").as_string() == "pairs";

    Baskets baskets;
    Doubts doubts;
    std::unordered_map<std::string, std::int64_t> named;
    std::vector<std::string> cells;
    std::int64_t transactions = 0;
    for (const Line& line : lines) {
        if (line.number % lines_between_reports == 0)
            job.run.progress(double(line.number) / double(lines.back().number));
        split(line, delimiter, cells);
        if (cells.empty()) continue;
        if (has_pairs) {
            if (cells.size() != 2)
                line.refuse("a pair is a transaction and an item, but this has ", cells.size(), " cells");
            doubts.see(baskets.add(named.try_emplace(cells[0], transactions).first->second, cells[1]), line);
            transactions = std::ssize(named);
        } else {
            for (const std::string& cell : cells) doubts.see(baskets.add(transactions, cell), line);
            ++transactions;
        }
    }
    if (transactions == 0) throw kiln::Error(KILN_ERROR_FILE, "has no transactions");
    doubts.warn(job, transactions);
    const Value found = baskets.finish(transactions);
    warn_of_near_twins(job, found["names"].to_strings());
    return found;
}

}  // namespace itemsets
