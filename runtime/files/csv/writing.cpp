// An array, a column of text, or a record of such columns, as a table.

#include <boost/algorithm/string/replace.hpp>
#include <ostream>

#include "runtime/files/files.hpp"

namespace kiln::runtime {
namespace {

// An empty array takes no room, whatever its shape, but its file would.
constexpr std::int64_t most_empty_lines = 1 << 20;

std::string quoted_cell(const std::string& text) {
    const std::string marked = needs_text_mark(text) ? "'" + text : text;
    const bool is_plain = !text.empty() && text.find_first_of("\",;|\t\r\n #") == std::string::npos;
    return is_plain ? marked : '"' + boost::replace_all_copy(marked, "\"", "\"\"") + '"';
}

// One or more columns.
struct Block {
    explicit Block(const Value& value) {
        if (kind_of(value) == KILN_KIND_STRING || kind_of(value) == KILN_KIND_TEXTS ||
            (kind_of(value) == KILN_KIND_LIST && !value->items.empty() &&
             kind_of(value->items[0]) == KILN_KIND_STRING)) {
            texts = value->kind == KILN_KIND_STRING ? Values{value} : value->items;
            rows = std::ssize(texts);
            return;
        }
        const bool is_table = is_number(value) || kind_of(value) == KILN_KIND_LIST ||
                              (kind_of(value) == KILN_KIND_TENSOR && kind_of(value->tensor.dtype) != expr::Complex);
        if (is_table) numbers = to_tensor(value).dense_on_host();
        if (!is_table || numbers.shape().size() > 2)
            fail(ErrorKind::Type, "holds a table of real numbers and text, not {}; use .npy or .npz", describe(value));
        rows = numbers.shape().empty() ? 1 : numbers.shape()[0];
        columns = numbers.shape().size() == 2 ? numbers.shape()[1] : 1;
        if (numbers.size() == 0 && rows + columns > most_empty_lines)
            fail(ErrorKind::Limit, "would have {} empty rows or columns, past the limit of 2**20", rows + columns);
    }

    std::string cell(std::int64_t row, std::int64_t column) const {
        if (!texts.empty()) return quoted_cell(as_string(texts[row]));
        const expr::Scalar number = numbers.element(row * columns + column);
        if (numbers.dtype == DType::F64) return fmt::format("{}", number.real);
        if (is_inexact(numbers.dtype)) return fmt::format("{}", float(number.real));
        return expr::describe(number, is_unsigned(numbers.dtype) ? DType::U64 : DType::I64);
    }

    Tensor numbers;
    Values texts;
    std::int64_t rows = 0, columns = 1;
};

}  // namespace

bool needs_text_mark(std::string_view text) {
    const std::size_t first = text.find_first_not_of("' ");
    return first != std::string_view::npos && std::string_view("=+-@\t\r").find(text[first]) != std::string_view::npos;
}

void write_csv(std::ostream& out, const Value& value, char delimiter) {
    const bool has_names = kind_of(value) == KILN_KIND_RECORD;
    std::vector<Block> blocks;
    std::vector<std::string> cells;
    for (const auto& [name, part] : has_names ? fields_of(value) : Fields{{"", value}}) {
        const Block& block = blocks.emplace_back(part);
        if (block.rows != blocks[0].rows)
            fail(ErrorKind::Value, "holds columns of one length, but '{}' has {} rows and '{}' has {}; use .npz",
                 value->names[0], blocks[0].rows, name, block.rows);
        for (std::int64_t column = 0; has_names && column < block.columns; ++column)
            cells.push_back(quoted_cell(block.columns == 1 ? name : fmt::format("{}_{}", name, column)));
    }
    if (has_names) out << expr::join(cells, {&delimiter, 1}) << '\n';
    for (std::int64_t row = 0; !blocks.empty() && row < blocks[0].rows; ++row) {
        cells.clear();
        for (const Block& block : blocks)
            for (std::int64_t column = 0; column < block.columns; ++column) cells.push_back(block.cell(row, column));
        out << expr::join(cells, {&delimiter, 1}) << '\n';
    }
}

}  // namespace kiln::runtime
