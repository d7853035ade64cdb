#pragma once

// The matrix V: dense, masked, sparse or read from a file; whole or in batches of rows.

#include "job.hpp"

namespace nmf {

// This rank's part of a batch of rows.
struct Batch {
    // The record that the formulas call `data`.
    Value data;
    std::int64_t first, last;
    // Those of all the ranks.
    std::int64_t whole_rows;
    // A rank that has no row of its own works on another's, and what it finds does not count.
    bool counts;
};

class Data {
public:
    // Checks every entry, which takes one pass.
    Data(Job& job, Sign sign, bool may_split);

    bool is_split() const { return is_split_; }
    // Over the ranks, of which any may give none.
    Value total(const Value& own) const;
    // The rows of all the ranks, in order, from this one's for each batch; or none where that does not count.
    Value joined(const std::vector<Value>& parts) const;
    void each_batch(const std::function<void(const Batch&)>& visit) const;
    std::int64_t rows() const { return rows_; }
    std::int64_t columns() const { return columns_; }
    std::int64_t batch_rows() const { return batch_rows_; }
    // Of the entries that are not missing.
    double mean() const { return mean_; }

private:
    using Visit = std::function<void(const Tensor& v, const Value& mask, const Batch& place)>;

    Batch part_of(std::int64_t first, std::int64_t last) const;
    void each_dense_part(const Visit& visit) const;
    Batch dense_batch(const Tensor& v, const Value& mask, Batch place) const;
    void open_dense(Sign sign);
    void open_sparse(Sign sign);
    Batch sparse_batch(const std::vector<std::int64_t>& starts, Batch place) const;

    Job& job_;
    Value v_, mask_;
    bool is_split_;
    std::int64_t rows_ = 0, columns_ = 0, batch_rows_ = 0;
    double mean_ = 0;
    // Empty for dense batches, which are brought to the device one at a time.
    std::vector<Batch> held_;
};

// Whether the job's V comes in mini-batches.
bool is_batched(const Job& job);

}  // namespace nmf
