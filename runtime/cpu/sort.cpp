// Sorting rows. NaN goes last, and equal keys keep their order.

#include <algorithm>
#include <boost/sort/pdqsort/pdqsort.hpp>
#include <cmath>

#include "runtime/cpu/libraries.hpp"
#include "runtime/cpu/workers.hpp"

namespace kiln::runtime {
namespace {

// A long row is cut at its medians until each worker has a part.
template <class Item>
void sort_items(Item* items, std::int64_t count, int workers) {
    std::int64_t part = count;
    for (int parts = 1; parts < workers && part > 1 << 16; parts *= 2, part = expr::ceil_div(part, 2)) {
    }
    if (part == count) return boost::sort::pdqsort_branchless(items, items + count);
    for (std::int64_t span = part * std::int64_t(std::bit_ceil(std::uint64_t(expr::ceil_div(count, part))));
         span >= part; span /= 2) {
        parallel_for(expr::ceil_div(count, span), 1, workers, [&](std::int64_t first, std::int64_t last) {
            for (std::int64_t at = first * span; at < last * span; at += span) {
                Item *const begin = items + at, *const end = items + std::min(at + span, count);
                if (span == part)
                    boost::sort::pdqsort_branchless(begin, end);
                else if (span / 2 < end - begin)
                    std::nth_element(begin, begin + span / 2, end);
            }
        });
    }
}

template <class T>
void sort_row(const T* keys, std::int64_t count, T* sorted, std::int64_t* order, std::pair<T, std::int64_t>* pairs,
              int workers) {
    std::int64_t numbers = 0, placed = 0;
    for (std::int64_t i = 0; i < count; ++i) {
        if (std::isnan(keys[i])) continue;
        if (order)
            pairs[numbers++] = {keys[i], i};
        else
            sorted[numbers++] = keys[i];
    }
    order ? sort_items(pairs, numbers, workers) : sort_items(sorted, numbers, workers);
    for (; order && placed < numbers; ++placed) std::tie(sorted[placed], order[placed]) = pairs[placed];
    for (std::int64_t i = 0; numbers < count; ++i) {
        if (!std::isnan(keys[i])) continue;
        if (order) order[numbers] = i;
        sorted[numbers++] = keys[i];
    }
}

template <class T>
void sort_rows(const Operand& keys, const Operands& results, int workers) {
    const std::int64_t length = keys.shape.back(), total = expr::element_count(keys.shape);
    auto* const order = results.size() > 1 ? static_cast<std::int64_t*>(results[1].data) : nullptr;
    std::vector<std::pair<T, std::int64_t>> pairs(order ? total : 0);
    parallel_for(total / length, expr::ceil_div(4096, length), workers, [&](std::int64_t first, std::int64_t last) {
        for (std::int64_t at = first * length; at < last * length; at += length)
            sort_row(static_cast<const T*>(keys.data) + at, length, static_cast<T*>(results[0].data) + at,
                     order ? order + at : nullptr, order ? &pairs[at] : nullptr,
                     total == length ? (workers ? workers : core_count()) : 1);
    });
}

}  // namespace

void sort_on_cpu(DType dtype, const Operand& keys, const Operands& results, int workers) {
    switch (dtype) {
    case DType::I32: return sort_rows<std::int32_t>(keys, results, workers);
    case DType::I64: return sort_rows<std::int64_t>(keys, results, workers);
    case DType::U64: return sort_rows<std::uint64_t>(keys, results, workers);
    case DType::F32: return sort_rows<float>(keys, results, workers);
    default: return sort_rows<double>(keys, results, workers);
    }
}

}  // namespace kiln::runtime
