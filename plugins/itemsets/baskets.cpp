#include "baskets.hpp"

#include <numeric>

namespace itemsets {
namespace {

// Whole numbers come first, by size.
auto order_of(std::string_view name) {
    const bool is_number = std::ranges::all_of(name, [](char letter) { return letter >= '0' && letter <= '9'; });
    return std::pair(is_number ? name.size() : std::string_view::npos, name);
}

}  // namespace

Item Baskets::add(std::int64_t transaction, const std::string& name) {
    return entries_.emplace_back(transaction, numbers_.try_emplace(name, Item(numbers_.size())).first->second).second;
}

Value Baskets::finish(std::int64_t transactions) const {
    std::vector<std::string> names;
    for (const auto& [name, number] : numbers_) names.push_back(name);
    std::ranges::sort(names, {}, order_of);
    std::vector<Item> columns(names.size());
    for (Item column = 0; column < std::ssize(names); ++column) columns[numbers_.at(names[column])] = column;

    // A counting sort by transaction, after which each has its end here.
    std::vector<std::int64_t> ends(transactions + 1);
    for (const auto& [transaction, item] : entries_) ++ends[transaction + 1];
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    std::vector<Item> grouped(entries_.size()), indices;
    for (const auto& [transaction, item] : entries_) grouped[ends[transaction]++] = columns[item];

    std::vector<std::int64_t> indptr{0};
    for (std::int64_t row = 0, start = 0; row < transactions; start = ends[row++]) {
        std::sort(grouped.begin() + start, grouped.begin() + ends[row]);
        std::unique_copy(grouped.begin() + start, grouped.begin() + ends[row], std::back_inserter(indices));
        indptr.push_back(std::ssize(indices));
    }
    const Value ones = kiln::own(std::vector<std::uint8_t>(indices.size(), 1));
    const Value matrix =
        kiln::csr(ones, kiln::own(std::move(indices)), kiln::own(std::move(indptr)), transactions, std::ssize(names));
    return kiln::record({{"baskets", matrix}, {"names", kiln::texts(names)}});
}

}  // namespace itemsets
