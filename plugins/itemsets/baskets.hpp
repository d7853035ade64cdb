#pragma once

// Turns items with names into a matrix.

#include <unordered_map>

#include "ops.hpp"
#include "tree.hpp"

namespace itemsets {

class Baskets {
public:
    // Gives the item's number, in the order of first sight.
    Item add(std::int64_t transaction, const std::string& name);
    // The record of `baskets` and `names`. Names are sorted, so that the order of the input changes no result.
    Value finish(std::int64_t transactions) const;

private:
    std::unordered_map<std::string, Item> numbers_;
    std::vector<std::pair<std::int64_t, Item>> entries_;
};

}  // namespace itemsets
