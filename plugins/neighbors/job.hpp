#pragma once

// What the ops share: checked rows, metrics, and results that are written a block at a time.

#include <kiln/plugin.hpp>

namespace neighbors {

using kiln::Tensor;
using kiln::Value;

struct Metric {
    // euclidean, sqeuclidean, cosine, manhattan or chebyshev; empty for a formula.
    std::string name;
    Value function;

    bool comes_from_products() const { return name == "euclidean" || name == "sqeuclidean" || name == "cosine"; }
};

class Job : public kiln::Job {
public:
    Job(const kiln::Plugin& plugin, kiln::Context& run, const Value& inputs, std::string op);

    template <class... Parts>
    void require(bool holds, const Parts&... parts) const {
        kiln::require(holds, "neighbors.", op_, ": ", parts...);
    }
    // Settles `dtype` from the caller's option, or else from these arrays.
    void choose_dtype(const std::vector<Value>& arrays);
    // A finite real matrix, in `dtype` and on the device. A vector is its one row.
    Tensor rows(const Value& given, const std::string& name, bool may_be_tiny = false) const;
    // The input `x`, where one point alone would make no sense.
    Tensor points() const;
    // Rows as long as those of `other`.
    Tensor rows_like(const Value& given, const std::string& name, const Tensor& other,
                     const std::string& other_name) const;
    // The input `metric`, or one by name.
    Metric metric() const;
    Metric metric(const std::string& name) const;

    // Calls a def, which writes its one result into `out`.
    void write(const Tensor& out, const std::string& file, const std::string& name, std::vector<Value> arguments) const;
    Tensor blank(std::int64_t rows, std::int64_t columns) const;
    // The elements of a product that is read once. A CPU does best if it stays in the cache, and a GPU with few
    // launches.
    std::int64_t block_elements() const { return run.is_on_gpu() ? 1 << 26 : 1 << 20; }

    std::string dtype = "float64";

private:
    void require_squares_fit(const Tensor& rows, const std::string& name, bool may_be_tiny) const;

    std::string op_;
    kiln::DType asked_;
};

inline std::int64_t length_of(const Tensor& array) { return array.shape()[0]; }
inline std::int64_t width_of(const Tensor& matrix) { return matrix.shape()[1]; }
inline std::int64_t divide_up(std::int64_t count, std::int64_t size) { return (count + size - 1) / size; }
// With few values in a point, products save less than preparing them costs.
inline bool suits_products(const Tensor& points) { return width_of(points) > 8; }
inline bool is_vector(const Value& array) { return array.kind() == KILN_KIND_TENSOR && array.tensor().ndim() == 1; }

}  // namespace neighbors
