#include "bitsets.hpp"

#include <cmath>
#include <numeric>

#include "baskets.hpp"

namespace itemsets {
namespace {

using kiln::require;

Value from_lists(const Value& lists) {
    Baskets baskets;
    for (std::size_t row = 0; row < lists.count(); ++row) {
        const Value basket = lists[row];
        require(basket.kind() == KILN_KIND_LIST || basket.kind() == KILN_KIND_TEXTS, "transaction ", row,
                " must be a list of items");
        for (const Value& item : basket.items()) {
            require(item.kind() == KILN_KIND_STRING || item.kind() == KILN_KIND_INT, "transaction ", row, " holds ",
                    item.to_string(), ", but an item is a text or a whole number");
            baskets.add(std::int64_t(row), item.kind() == KILN_KIND_STRING ? item.as_string() : item.to_string());
        }
    }
    return baskets.finish(std::int64_t(lists.count()));
}

// The matrix, and its names or none.
std::pair<Value, Value> matrix_of(const Job& job) {
    Value given = job.input("transactions");
    if (given.is_array()) return {given, job.input("names")};
    require(!job.has("names"), "names go only with a matrix of transactions");
    if (given.kind() == KILN_KIND_LIST) given = from_lists(given);
    require(given.contains("baskets") && given["baskets"].is_array(),
            "transactions must be what itemsets.read gives, a list of lists of items, or a matrix; "
            "a .csv or .txt file of them is read by itemsets.read");
    return {given["baskets"], given.get("names")};
}

std::vector<std::string> names_of(const Value& given, std::int64_t columns) {
    if (given.is_none()) {
        std::vector<std::string> numbers;
        for (std::int64_t column = 0; column < columns; ++column) numbers.push_back(std::to_string(column));
        return numbers;
    }
    require(std::int64_t(given.count()) == columns, "names must be a text for each of the ", columns, " columns");
    return given.to_strings();
}

// The product may round either way, and it is the quotient that users see.
std::int64_t min_count_of(double min_support, std::int64_t transactions) {
    auto count = std::max<std::int64_t>(std::int64_t(min_support * double(transactions)), 1);
    while (double(count) / double(transactions) < min_support) ++count;
    return count;
}

[[noreturn]] void refuse_value(std::int64_t row, std::int64_t column, double value) {
    throw kiln::Error(KILN_ERROR_VALUE, kiln::text("a matrix of transactions holds 0 and 1, but row ", row, ", column ",
                                                   column, " is ", value));
}

// Only the columns with enough entries get bits, since a sparse matrix may have very many.
std::pair<Tensor, std::vector<Item>> pack_sparse(const Job& job, const Value& matrix, const kiln::Shape& shape,
                                                 std::int64_t min_count) {
    const auto data = matrix[0].to_vector<double>();
    const auto indices = matrix[1].to_vector<std::int64_t>(), indptr = matrix[2].to_vector<std::int64_t>();
    require(std::ssize(indptr) == shape[0] + 1 && indptr[0] >= 0 && std::ranges::is_sorted(indptr) &&
                indptr.back() <= std::ssize(indices) && indices.size() == data.size() &&
                std::ranges::all_of(indices, [&](std::int64_t column) { return column >= 0 && column < shape[1]; }),
            "the indices and indptr of transactions make no CSR matrix of shape ", shape);

    std::vector<std::int64_t> entries(shape[1]), rows(shape[1]);
    for (const std::int64_t column : indices) ++entries[column];
    std::vector<Item> columns;
    for (Item column = 0; column < shape[1]; ++column) {
        rows[column] = std::ssize(columns);
        if (entries[column] >= min_count) columns.push_back(column);
    }
    const std::int64_t words = (shape[0] + 63) / 64;
    std::vector<std::uint64_t> bits(columns.size() * words);
    for (std::int64_t row = 0; row < shape[0]; ++row)
        for (std::int64_t at = indptr[row]; at < indptr[row + 1]; ++at) {
            if (data[at] != 0 && data[at] != 1) refuse_value(row, indices[at], data[at]);
            if (entries[indices[at]] >= min_count)
                bits[rows[indices[at]] * words + row / 64] |= std::uint64_t{data[at] == 1} << row % 64;
        }
    return {job.run.resident(kiln::own(std::move(bits), {std::ssize(columns), words})), columns};
}

std::pair<Tensor, std::vector<Item>> pack_dense(const Job& job, const Tensor& matrix) {
    const std::int64_t width = matrix.shape()[1];
    if (matrix.dtype() != kiln::boolean && width > 0) {
        const Value odd = job("counting.kiln", "first_odd_value", matrix);
        if (const std::int64_t at = odd[0].as_int(); at >= 0) refuse_value(at / width, at % width, odd[1].as_float());
    }
    std::vector<Item> columns(width);
    std::iota(columns.begin(), columns.end(), 0);
    return {job("counting.kiln", "by_item", job("counting.kiln", "pack", matrix)).tensor(), columns};
}

}  // namespace

Bitsets bitsets_of(const Job& job) {
    const auto [matrix, given_names] = matrix_of(job);
    const bool is_sparse = matrix.kind() == KILN_KIND_CSR;
    const kiln::Shape shape = matrix.shape();
    require(shape.size() == 2, "a matrix of transactions has a row for each, but this has shape ", shape);
    require(shape[0] > 0, "there are no transactions");
    require(std::in_range<std::int32_t>(std::max(shape[0], shape[1])),
            "transactions and items must each be fewer than 2^31, but the shape is ", shape);
    const double min_support = job.input("min_support").as_float();
    require(min_support > 0, "min_support must be above 0");
    const std::int64_t min_count = min_count_of(min_support, shape[0]);
    std::vector<std::string> names = names_of(given_names, shape[1]);
    auto [bits, columns] =
        is_sparse ? pack_sparse(job, matrix, shape, min_count) : pack_dense(job, job.run.resident(matrix.tensor()));
    return {bits, std::move(columns), std::move(names), shape[0], min_count};
}

}  // namespace itemsets
