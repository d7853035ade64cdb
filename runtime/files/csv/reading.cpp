// A table as arrays and columns of text.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>
#include <set>
#include <span>
#include <unordered_map>

#include "runtime/calls/limits.hpp"
#include "runtime/cpu/workers.hpp"
#include "runtime/devices.hpp"
#include "runtime/files/csv/layout.hpp"

namespace kiln::runtime {
namespace csv {
namespace {

constexpr std::size_t piece_bytes = 1 << 18;

class Table {
public:
    Table(const fs::path& path, const Value& options) : text_(path), layout_(text_, options) {
        const Value wanted = find_field(options, "columns");
        std::vector<std::size_t> all(layout_.columns.size());
        std::iota(all.begin(), all.end(), 0);
        for (const std::size_t column : wanted ? layout_.columns_named(wanted) : all)
            picked_.push_back({column, picked_.size()});
        if (picked_.empty()) fail(ErrorKind::Value, "the option columns picks none");

        width_ = picked_.size();
        read_pieces();
        if (rows_ == 0) fail(ErrorKind::File, "has no rows of data");
        if (!wanted) drop_unused_columns();
    }

    // Says how many numbers are missing, if any are.
    std::string warning() const {
        std::int64_t missing = 0;
        for (const Picked& picked : picked_) missing += picked.missing;
        return missing == 0 ? ""
                            : fmt::format("{} empty cell{} read as NaN", missing, missing == 1 ? " was" : "s were");
    }

    Value value() const {
        std::vector<const Picked*> numeric;
        for (const Picked& picked : picked_)
            if (!column(picked).is_text) numeric.push_back(&picked);
        if (numeric.size() == picked_.size()) return matrix(numeric);
        if (picked_.size() == 1) return texts(picked_[0]);
        Fields fields;
        std::set<std::string> names;
        const auto add_field = [&](std::string name, Value value) {
            for (int tries = 0; !names.insert(name).second; ++tries)
                name += tries < 2 ? "_" : std::to_string(fields.size());
            fields.emplace_back(std::move(name), std::move(value));
        };
        for (const Picked& picked : picked_)
            add_field(column(picked).name.empty() ? fmt::format("column_{}", picked.column) : column(picked).name,
                      column(picked).is_text ? texts(picked) : matrix({&picked}));
        if (!numeric.empty()) add_field("numbers", matrix(numeric));
        return make_record(std::move(fields));
    }

private:
    struct Picked {
        // In the file, and among those picked.
        std::size_t column, position;
        std::int64_t missing = 0;
    };

    // Rows that one worker reads.
    struct Piece {
        RowReader reader;
        // Row by row, with a place for each picked column.
        std::vector<double> numbers = {};
        // For each picked column.
        std::vector<Values> texts = {};
        std::vector<std::int64_t> missing = {};
        std::int64_t first_row = 0, rows = 0;
        std::exception_ptr fault = {};
    };

    const Column& column(const Picked& picked) const { return layout_.columns[picked.column]; }

    void read_pieces() {
        refuse_open_quote(layout_.rows);
        for (const RowReader& reader : layout_.rows.in_pieces(piece_bytes, layout_.style.decimal))
            pieces_.push_back({reader});
        // Only the first fault is reported, and each costs a search for its line.
        std::atomic<std::int64_t> first_fault = std::ssize(pieces_);
        parallel_for(std::ssize(pieces_), 1, 0, [&](std::int64_t first, std::int64_t last) {
            for (std::int64_t at = first; at < last && at < first_fault; ++at) {
                try {
                    read(pieces_[at]);
                } catch (...) {
                    pieces_[at].fault = std::current_exception();
                    first_fault = at;
                }
            }
        });
        CurrentCall::check();
        for (Piece& piece : pieces_) {
            if (piece.fault) std::rethrow_exception(piece.fault);
            piece.first_row = std::exchange(rows_, rows_ + piece.rows);
            for (Picked& picked : picked_) picked.missing += piece.missing[picked.position];
        }
    }

    void read(Piece& piece) const {
        piece.texts.resize(width_);
        piece.missing.resize(width_);
        piece.numbers.reserve(piece_bytes / 6);
        std::unordered_map<std::string_view, Value> known_texts;
        for (Row row; piece.reader.next(row); ++piece.rows) {
            refuse_open_quote(piece.reader);
            check_width(row, &piece == pieces_.data() && piece.rows == 0);
            for (const Picked& picked : picked_) {
                const Cell& cell = row[picked.column];
                if (cell.has_number && !column(picked).is_text) {
                    piece.numbers.push_back(cell.number);
                    continue;
                }
                const auto number = column(picked).is_text ? std::nullopt : layout_.style.read(cell.text);
                piece.numbers.push_back(number.value_or(NAN));
                if (column(picked).is_text) {
                    Value& known = known_texts[cell.text];
                    piece.texts[picked.position].push_back(known ? known
                                                                 : known = make_string(text_.checked_text(cell)));
                } else if (!number) {
                    if (!cell.is_missing()) refuse_number(cell);
                    ++piece.missing[picked.position];
                }
            }
        }
        refuse_open_quote(piece.reader);
    }

    void refuse_open_quote(const RowReader& reader) const {
        if (reader.open_quote) text_.refuse(*reader.open_quote, "this quote is never closed");
    }

    void check_width(const Row& row, bool is_first) const {
        const std::size_t width = layout_.columns.size();
        if (row.size() < width || !std::all_of(row.begin() + std::ptrdiff_t(width), row.end(),
                                               [](const Cell& cell) { return cell.text.empty(); }))
            text_.refuse(
                row.back(),
                fmt::format("this row has {} column{}, and the table has {}{}", row.size(), row.size() == 1 ? "" : "s",
                            width, is_first ? "; to leave out lines at the top, set the option skip" : ""));
    }

    [[noreturn]] void refuse_number(const Cell& cell) const {
        const bool has_marks =
            cell.text.find_first_not_of("+-0123456789.,' \xC2\xA0\xE2\x80\xAF") == std::string_view::npos &&
            cell.text.size() > 2;
        text_.refuse(
            cell, fmt::format("'{}' is not a number; {}", text_.checked_text(cell).substr(0, 40),
                              has_marks ? fmt::format("decimals here have '{}', so set the option decimal or thousands",
                                                      layout_.style.decimal)
                                        : "if its column is text, name that in the option text"));
    }

    // Spreadsheets save columns that only once held something. Among others that have no names either, one may be data.
    void drop_unused_columns() {
        const auto is_unused = [this](const Picked& picked) {
            return picked.missing == rows_ && column(picked).name.empty();
        };
        if (std::ranges::all_of(picked_, is_unused)) return;
        while (is_unused(picked_.back())) picked_.pop_back();
        picked_.erase(picked_.begin(), std::ranges::find_if_not(picked_, is_unused));
        if (!std::ranges::all_of(layout_.columns, &std::string::empty, &Column::name))
            std::erase_if(picked_, is_unused);
    }

    Value matrix(const std::vector<const Picked*>& columns) const {
        Tensor tensor = Tensor::empty(host_device(), DType::F64,
                                      columns.size() == 1 ? Shape{rows_} : Shape{rows_, std::ssize(columns)});
        parallel_for(std::ssize(pieces_), 1, 0, [&](std::int64_t first, std::int64_t last) {
            for (const Piece& piece : std::span(pieces_).subspan(first, last - first)) {
                double* to = static_cast<double*>(tensor.data) + piece.first_row * std::ssize(columns);
                for (std::size_t row = 0; row < piece.numbers.size(); row += width_)
                    for (const Picked* picked : columns) *to++ = piece.numbers[row + picked->position];
            }
        });
        CurrentCall::check();
        return make_tensor(std::move(tensor));
    }

    Value texts(const Picked& picked) const {
        Values all;
        for (const Piece& piece : pieces_) std::ranges::copy(piece.texts[picked.position], std::back_inserter(all));
        return make_container(KILN_KIND_TEXTS, std::move(all));
    }

    Text text_;
    Layout layout_;
    std::vector<Picked> picked_;
    std::vector<Piece> pieces_;
    std::size_t width_ = 0;
    std::int64_t rows_ = 0;
};

}  // namespace
}  // namespace csv

Value read_csv(const fs::path& path, const Value& options, const std::function<void(const std::string&)>& warn) {
    const csv::Table table(path, options);
    if (const std::string warning = table.warning(); !warning.empty()) warn(path.string() + ": " + warning);
    return table.value();
}

}  // namespace kiln::runtime
