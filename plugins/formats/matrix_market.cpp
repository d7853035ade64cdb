// Matrix Market: a banner, a line of sizes, and then an entry on each line.

#include <charconv>
#include <numeric>

#include "arrays.hpp"
#include "files.hpp"

namespace formats {
namespace {

using Complex = std::complex<double>;

// CSR spends memory on every row, so a short file may not claim any number of them.
constexpr std::int64_t most_empty_rows = 100'000'000;

// The words of a text, a line at a time.
class Lines {
public:
    explicit Lines(std::string_view text) : rest_(text) { advance(); }

    // Passes blank lines and comments. False at the end.
    bool next() {
        while (!rest_.empty()) {
            advance();
            if (!line_.empty() && line_[0] != '%') return true;
        }
        return false;
    }
    // Empty at the line's end.
    std::string_view word() {
        const std::string_view found(line_.begin(), std::ranges::find_if(line_, is_blank));
        line_.remove_prefix(found.size());
        skip_blanks();
        return found;
    }
    std::string one_of(std::initializer_list<std::string_view> choices) {
        std::string found(word());
        for (char& letter : found) letter = std::tolower(letter, std::locale::classic());
        if (std::ranges::count(choices, found) > 0) return found;
        std::string listed;
        for (const std::string_view choice : choices) (listed += listed.empty() ? "" : " or ") += choice;
        refuse_word(listed, found);
    }
    template <class T>
    T number() {
        if constexpr (std::same_as<T, Complex>) {
            return {number<double>(), number<double>()};
        } else {
            const std::string_view found = word();
            T value{};
            if (parse(found, value)) return value;
            // Fortran writes 1D+3.
            std::string respelled(found);
            std::ranges::replace_if(respelled, [](char letter) { return letter == 'D' || letter == 'd'; }, 'e');
            if (parse(respelled, value)) return value;
            refuse_word(std::integral<T> ? "a whole number that fits 64 bits" : "a number that fits float64", found);
        }
    }
    std::int64_t within(const char* what, std::int64_t least, std::int64_t most) {
        const auto found = number<std::int64_t>();
        if (found < least || found > most) refuse(what, " is ", found, ", but must be from ", least, " to ", most);
        return found;
    }
    void require_line_end() {
        if (!line_.empty()) refuse_word("the end of the line", word());
    }
    std::int64_t bytes_left() const { return std::ssize(rest_); }

    template <class... Parts>
    [[noreturn]] void refuse(const Parts&... parts) const {
        refuse_file("line ", line_number_, ": ", parts...);
    }

private:
    static bool is_blank(char letter) { return letter == ' ' || letter == '\t' || letter == '\r'; }
    static bool parse(std::string_view word, auto& value) {
        if (word.starts_with('+') && !word.starts_with("+-")) word.remove_prefix(1);
        const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
        return error == std::errc() && end == word.data() + word.size();
    }
    void skip_blanks() { line_ = {std::ranges::find_if_not(line_, is_blank), line_.end()}; }
    void advance() {
        line_ = rest_.substr(0, rest_.find('\n'));
        rest_.remove_prefix(std::min(line_.size() + 1, rest_.size()));
        ++line_number_;
        skip_blanks();
    }
    [[noreturn]] void refuse_word(const std::string& wanted, std::string_view found) const {
        std::string shown(found.substr(0, 40));
        std::ranges::replace_if(shown, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
        refuse("expected ", wanted, ", but found ", found.empty() ? "the end of the line" : "'" + shown + "'");
    }

    std::string_view rest_, line_;
    std::int64_t line_number_ = 0;
};

struct Preamble {
    explicit Preamble(Lines& lines) {
        lines.one_of({"%%matrixmarket"});
        lines.one_of({"matrix"});
        is_sparse = lines.one_of({"coordinate", "array"}) == "coordinate";
        field = lines.one_of({"real", "double", "integer", "unsigned-integer", "complex", "pattern"});
        const std::string symmetry = lines.one_of({"general", "symmetric", "skew-symmetric", "hermitian"});
        is_mirrored = symmetry != "general";
        is_skew = symmetry == "skew-symmetric";
        is_hermitian = symmetry == "hermitian";
        if (!is_sparse && field == "pattern") lines.refuse("an array cannot be a pattern");

        if (!lines.next()) lines.refuse("the file ends before the matrix's sizes");
        constexpr std::int64_t most = std::int64_t(1) << 48;
        rows = lines.within("the number of rows", 0, is_sparse ? most_empty_rows + lines.bytes_left() : most);
        columns = lines.within("the number of columns", 0, most);
        if (is_mirrored && rows != columns) lines.refuse("a ", symmetry, " matrix must be square");
        const double claimed = is_sparse     ? double(lines.within("the number of entries", 0, most))
                               : is_mirrored ? double(rows) * double(rows + (is_skew ? -1 : 1)) / 2
                                             : double(rows) * double(columns);
        lines.require_line_end();
        if (claimed * (is_sparse ? 4 : 2) > double(lines.bytes_left() + 1))
            lines.refuse("claims ", claimed, " entries, but only ", lines.bytes_left(), " bytes follow");
        entries = std::int64_t(claimed);
    }

    // The entry across the diagonal.
    template <class T>
    T mirrored(T value) const {
        if constexpr (std::same_as<T, Complex>)
            if (is_hermitian) return std::conj(value);
        return is_skew ? -value : value;
    }

    std::string field;
    bool is_sparse, is_mirrored, is_skew, is_hermitian;
    std::int64_t rows, columns, entries;
};

// Integers are kept unsigned, so that they wrap as NumPy's do.
template <class T>
using Wrapping = std::conditional_t<std::integral<T>, std::uint64_t, T>;

// Calls `place(row, column, value)` for each entry, and for its mirror image.
template <class T>
void read_entries(Lines& lines, const Preamble& matrix, auto place) {
    const bool is_pattern = matrix.field == "pattern";
    std::int64_t row = matrix.is_skew, column = 0;
    for (std::int64_t entry = 0; entry < matrix.entries; ++entry, ++row) {
        if (!lines.next()) lines.refuse("the file ends after ", entry, " of its ", matrix.entries, " entries");
        if (matrix.is_sparse) {
            row = lines.within("the row", 1, matrix.rows) - 1;
            column = lines.within("the column", 1, matrix.columns) - 1;
        } else if (row == matrix.rows) {
            ++column;
            row = matrix.is_mirrored ? column + matrix.is_skew : 0;
        }
        const Wrapping<T> value = is_pattern ? T(1) : lines.number<T>();
        lines.require_line_end();
        place(row, column, value);
        if (matrix.is_mirrored && row != column) place(column, row, matrix.mirrored(value));
    }
    if (lines.next()) lines.refuse("there are more than the ", matrix.entries, " entries that the file claims");
}

template <class T>
Tensor filled(DType dtype, const auto& items, auto element_of) {
    Tensor array = new_array(dtype, {std::ssize(items)});
    std::ranges::transform(items, static_cast<T*>(array.data()), element_of);
    return array;
}

template <class T>
Value read_sparse(Lines& lines, const Preamble& matrix) {
    struct Entry {
        std::int64_t row, column;
        Wrapping<T> value;
    };
    std::vector<Entry> entries;
    entries.reserve(matrix.entries * (matrix.is_mirrored ? 2 : 1));
    read_entries<T>(lines, matrix, [&](auto... parts) { entries.push_back({parts...}); });
    const auto position = [](const Entry& entry) { return std::pair(entry.row, entry.column); };
    if (!std::ranges::is_sorted(entries, {}, position)) std::ranges::stable_sort(entries, {}, position);
    std::size_t kept = 0;
    for (const Entry& entry : entries) {
        if (kept > 0 && position(entries[kept - 1]) == position(entry))
            entries[kept - 1].value += entry.value;
        else
            entries[kept++] = entry;
    }
    entries.resize(kept);

    const auto indexed_by = [&]<class Index>(Index) {
        const Tensor indptr = new_array(kiln::dtype_of<Index>(), {matrix.rows + 1});
        auto* const starts = static_cast<Index*>(indptr.data());
        std::fill_n(starts, matrix.rows + 1, 0);
        for (const Entry& entry : entries) ++starts[entry.row + 1];
        std::partial_sum(starts, starts + matrix.rows + 1, starts);
        return kiln::csr(filled<Wrapping<T>>(kiln::dtype_of<T>(), entries, &Entry::value),
                         filled<Index>(kiln::dtype_of<Index>(), entries, &Entry::column), indptr, matrix.rows,
                         matrix.columns);
    };
    const bool is_small = std::in_range<std::int32_t>(std::max({matrix.rows, matrix.columns, std::int64_t(kept)}));
    return is_small ? indexed_by(std::int32_t()) : indexed_by(std::int64_t());
}

template <class T>
Value read_matrix(Lines& lines, const Preamble& matrix) {
    if (matrix.is_sparse) return read_sparse<T>(lines, matrix);
    Tensor dense = new_array(kiln::dtype_of<T>(), {matrix.rows, matrix.columns});
    auto* const elements = static_cast<Wrapping<T>*>(dense.data());
    std::fill_n(elements, dense.size(), Wrapping<T>());
    read_entries<T>(lines, matrix,
                    [&](auto row, auto column, auto value) { elements[row * matrix.columns + column] = value; });
    return dense;
}

// Numbers get the fewest digits that give them back.
template <class... Numbers>
void write_line(OutputFile& file, Numbers... numbers) {
    char line[128];
    char* end = line;
    const auto append = [&](auto number) {
        end = std::to_chars(end, end + 31, number).ptr;
        *end++ = ' ';
    };
    const auto append_parts = [&]<class T>(T number) {
        if constexpr (std::same_as<T, Complex>) {
            append(number.real());
            append(number.imag());
        } else {
            append(number);
        }
    };
    (append_parts(numbers), ...);
    end[-1] = '\n';
    file.write(line, end - line);
}

template <class T>
void write_sparse(OutputFile& file, const Value& matrix, const std::vector<T>& values) {
    const auto indices = matrix["indices"].to_vector<std::int64_t>();
    const auto starts = matrix["indptr"].to_vector<std::int64_t>();
    const std::int64_t rows = matrix["shape"][0].as_int(), columns = matrix["shape"][1].as_int();
    require(starts[0] == 0 && std::ranges::is_sorted(starts) && starts.back() <= std::ssize(values),
            "the matrix's indptr must rise from 0 to its number of entries");
    write_line(file, rows, columns, starts.back());
    for (std::int64_t row = 0; row < rows; ++row)
        for (std::int64_t at = starts[row]; at < starts[row + 1]; ++at) {
            require(indices[at] >= 0 && indices[at] < columns, "the matrix has no column ", indices[at]);
            write_line(file, row + 1, indices[at] + 1, values[at]);
        }
}

template <class T>
void write_matrix(const Job& job, const Tensor& elements, const char* field) {
    const bool is_sparse = job.input("value").kind() == KILN_KIND_CSR;
    const std::vector<T> values = elements.to_vector<T>();
    OutputFile file(job);
    file.write(kiln::text("%%MatrixMarket matrix ", is_sparse ? "coordinate " : "array ", field, " general\n"));
    if (is_sparse) {
        write_sparse(file, job.input("value"), values);
    } else {
        const std::int64_t rows = elements.shape()[0], columns = elements.ndim() == 2 ? elements.shape()[1] : 1;
        write_line(file, rows, columns);
        for (std::int64_t at = 0; at < rows * columns; ++at) write_line(file, values[at % rows * columns + at / rows]);
    }
    file.close();
}

}  // namespace

Value load_mtx(const Job& job) {
    InputFile file(job);
    const std::string text = file.read(0, file.size());
    Lines lines(std::string_view(text).substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0));
    const Preamble matrix(lines);
    if (matrix.field == "complex") return read_matrix<Complex>(lines, matrix);
    if (matrix.field == "integer") return read_matrix<std::int64_t>(lines, matrix);
    if (matrix.field == "unsigned-integer") return read_matrix<std::uint64_t>(lines, matrix);
    return read_matrix<double>(lines, matrix);
}

void save_mtx(const Job& job) {
    const Value value = job.input("value");
    const Tensor elements = as_array(job, value.kind() == KILN_KIND_CSR ? value["data"] : value, "the matrix");
    require(elements.ndim() == 1 || elements.ndim() == 2, "Matrix Market holds a matrix or a vector, not shape ",
            elements.shape());
    if (is_complex(elements.dtype())) return write_matrix<Complex>(job, elements, "complex");
    if (is_floating(elements.dtype())) return write_matrix<double>(job, elements, "real");
    if (elements.dtype() == kiln::uint64) return write_matrix<std::uint64_t>(job, elements, "unsigned-integer");
    write_matrix<std::int64_t>(job, elements, "integer");
}

}  // namespace formats
