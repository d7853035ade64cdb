#pragma once

// How a table was saved, worked out from its first rows where the options do not say.

#include "runtime/files/csv/rows.hpp"

namespace kiln::runtime::csv {

struct Column {
    std::string name;
    bool is_text = false;
};

struct Layout {
    Layout(const Text& text, const Value& options);

    // Positions, from a name, a number, a range such as `0:4`, or several of those.
    std::vector<std::size_t> columns_named(const Value& wanted) const;

    char delimiter = ',';
    NumberStyle style;
    std::vector<Column> columns;
    // At the first row of data.
    RowReader rows{"", ','};
};

}  // namespace kiln::runtime::csv
