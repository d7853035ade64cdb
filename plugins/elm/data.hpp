#pragma once

// The arrays of an op, checked, and taken a batch of rows at a time.

#include <kiln/plugin.hpp>

namespace elm {

using kiln::Fields;
using kiln::Job;
using kiln::require;
using kiln::Tensor;
using kiln::Value;

// Whether each rank takes its share of the rows, or all of them.
enum class Split : std::uint8_t { No, AmongRanks };

// An array, a column of text or a source of rows.
class Table {
public:
    Table(const Job& job, std::string name, Split split = Split::No);

    bool is_text() const { return value_.kind() == KILN_KIND_TEXTS; }
    std::int64_t rows() const { return shape[0]; }
    std::int64_t columns() const { return shape.size() == 2 ? shape[1] : 1; }
    // On the op's device. A source is quick only in order.
    Value batch(std::int64_t first, std::int64_t last) const;
    // Calls `work(first, rows)` with this rank's rows, in pieces of a moderate size.
    void scan(const std::function<void(std::int64_t, const Value&)>& work) const;
    // What each rank with any rows has made of them, and the sum of those.
    std::vector<Value> gather(const Value& own) const;
    Value total(const Value& own) const;
    // Each column's low, high and sum.
    Value extents() const;
    // Names the first entry for which the def `is_wrong` of data.kiln holds.
    void refuse_any(const std::string& is_wrong, const std::string& rule) const;

    std::string name;
    kiln::Shape shape;
    kiln::DType dtype = KILN_NO_DTYPE;
    kiln::Share share;
    // Among how many the rows are shared.
    std::int64_t ranks;

private:
    const Job& job_;
    Value value_;
    mutable std::int64_t rows_read_ = 0;
};

struct Batch {
    // Its rows whose number in the whole is `fold` more than a multiple of `folds`; none if there are none.
    Value fold(const Job& job, std::int64_t fold, std::int64_t folds) const;

    std::int64_t first, last;
    // A record of x, y and weight, of which the last two may be none.
    Value rows;
};

// The inputs x and, if they are given, y and sample_weight.
class Data {
public:
    explicit Data(const Job& job, Split split = Split::No);

    // `width` is the number of elements that the work makes of each row. The first `done` rows of each share are left
    // out. Every rank calls `after(done)` equally often.
    void each_batch(std::int64_t width, const std::function<void(const Batch&)>& work, std::int64_t done = 0,
                    const std::function<void(std::int64_t)>& after = {}) const;
    // The rows of x at these positions.
    Value pick(const Value& positions) const;

    Table x;
    std::optional<Table> y, weight;
    // Those of x.
    Value extents;

private:
    const Job& job_;
};

}  // namespace elm
