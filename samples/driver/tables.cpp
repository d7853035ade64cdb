#include "tables.hpp"

#include <fmt/core.h>

namespace driver {
namespace {

std::string milliseconds(const kiln::Value& seconds) { return fmt::format("{:.3f}", 1e3 * seconds.as_float()); }

// In letters, of UTF-8.
std::size_t width_of(const std::string& text) {
    return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::vector<std::string> cells_of(const kiln::Value& column) {
    std::vector<std::string> cells;
    for (const kiln::Value& text : column.items()) cells.push_back(text.as_string());
    if (column.kind() != KILN_KIND_TENSOR) return cells;
    const kiln::Tensor numbers = column.tensor();
    for (std::int64_t row = 0; row < numbers.shape()[0]; ++row) {
        const kiln::Tensor own = numbers.rows(row, row + 1);
        const bool is_float = own.ndim() == 1 && kiln::is_floating(own.dtype());
        const std::string text = is_float ? fmt::format("[{:.6g}]", own.as_float()) : own.to_string();
        cells.push_back(text.substr(1, text.size() - 2));
    }
    return cells;
}

}  // namespace

Table table_of_columns(const kiln::Value& columns) {
    Table table(1);
    for (const auto& [name, column] : columns.fields()) {
        table[0].push_back(name);
        const std::vector<std::string> cells = cells_of(column);
        table.resize(cells.size() + 1);
        for (std::size_t row = 0; row < cells.size(); ++row)
            std::ranges::replace(table[row + 1].emplace_back(cells[row]), '\n', ' ');
    }
    return table;
}

Table table_of_steps(const kiln::Value& steps) {
    Table table{{"step", "runs", "ms", "peak MB"}};
    for (const kiln::Value& step : steps.items())
        table.push_back({step["name"].as_string(), step["runs"].to_string(), milliseconds(step["seconds"]),
                         fmt::format("{:.2f}", step["peak_bytes"].as_float() / 1e6)});
    return table;
}

Table table_of_kernels(const kiln::Value& kernels) {
    Table table{{"ms", "calls", "kernel"}};
    for (const kiln::Value& kernel : kernels.items())
        table.push_back({milliseconds(kernel["seconds"]), kernel["calls"].to_string(), kernel["name"].as_string()});
    return table;
}

std::string aligned(const Table& table) {
    std::vector<std::size_t> widths(table[0].size());
    for (const auto& row : table)
        for (std::size_t column = 0; column < row.size(); ++column)
            widths[column] = std::max(widths[column], width_of(row[column]));
    std::string text;
    for (const auto& row : table)
        for (std::size_t column = 0; column < row.size(); ++column)
            text += row[column] +
                    (column + 1 == row.size() ? "\n" : std::string(widths[column] - width_of(row[column]) + 2, ' '));
    return text;
}

}  // namespace driver
