#pragma once

// Transactions in any form, as a row of bits for each item.

#include "ops.hpp"
#include "tree.hpp"

namespace itemsets {

struct Bitsets {
    // Bit t of row i says whether transaction t holds `columns[i]`. Items that cannot be frequent may have no row.
    Tensor bits;
    std::vector<Item> columns;
    // Of every column.
    std::vector<std::string> names;
    std::int64_t transactions;
    // The least count that is frequent.
    std::int64_t min_count;
};

Bitsets bitsets_of(const Job& job);

}  // namespace itemsets
