#pragma once

// Results as rows of text, of which the first has the names.

#include <kiln/kiln.hpp>

namespace driver {

using Table = std::vector<std::vector<std::string>>;

// From a record of columns.
Table table_of_columns(const kiln::Value& columns);
Table table_of_steps(const kiln::Value& steps);
Table table_of_kernels(const kiln::Value& kernels);
std::string aligned(const Table& table);

}  // namespace driver
