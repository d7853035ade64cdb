#include "job.hpp"

#include <cfloat>
#include <cmath>

namespace neighbors {
namespace {

constexpr const char* rows_file = "rows.kiln";

}  // namespace

// Bounds and sums keep dtypes of their own, so the option is applied by hand.
Job::Job(const kiln::Plugin& plugin, kiln::Context& run, const Value& inputs, std::string op)
    : kiln::Job{plugin, run, inputs}, op_(std::move(op)), asked_(std::exchange(run.options.dtype, KILN_NO_DTYPE)) {
    // The bounds allow for the dtype's own rounding, and no more.
    run.options.precision = kiln::accurate;
}

void Job::choose_dtype(const std::vector<Value>& arrays) {
    dtype = kiln_dtype_name(kiln::working_dtype(asked_, arrays));
}

Tensor Job::rows(const Value& given, const std::string& name, bool may_be_tiny) const {
    if (given.kind() == KILN_KIND_CSR) return rows((*this)(rows_file, "dense", given), name, may_be_tiny);
    require(given.kind() == KILN_KIND_TENSOR, name, " must be an array of numbers");
    Tensor rows = given.tensor();
    require(!kiln::is_complex(rows.dtype()), name, " must be real, not complex");
    require((rows.ndim() == 1 || rows.ndim() == 2) && rows.shape().back() > 0, name,
            " must have one point per row, but has shape ", rows.shape());
    const bool is_ready = rows.ndim() == 2 && kiln_dtype_name(rows.dtype()) == dtype;
    rows = is_ready ? run.resident(rows) : (*this)(rows_file, "as_rows", rows, dtype).tensor();
    if (rows.size() > 0) require_squares_fit(rows, name, may_be_tiny);
    return rows;
}

void Job::require_squares_fit(const Tensor& rows, const std::string& name, bool may_be_tiny) const {
    const bool is_single = dtype == "float32";
    const double most = std::sqrt((is_single ? FLT_MAX : DBL_MAX) / 32 / double(width_of(rows)));
    const double least = is_single ? 1e-15 : 1e-140, largest = (*this)(rows_file, "largest", rows).as_float();
    const char* remedy = is_single ? "; rescale, or use the dtype float64" : "; rescale";
    if (!(largest <= most)) {
        const auto [row, column] = std::div((*this)(rows_file, "first_beyond", rows, most).as_int(), width_of(rows));
        const double value = (*this)(rows_file, "element", rows, row, column).as_float();
        require(false, name, " has ", value, " at row ", row, ", column ", column,
                std::isfinite(value) ? ", which is too large to square in " + dtype + remedy : "");
    }
    require(may_be_tiny || largest == 0 || largest >= least, "the values of ", name, " are at most ", largest,
            ", which is too small to square in ", dtype, remedy);
}

Tensor Job::points() const {
    const Value x = input("x");
    require(!is_vector(x), "x is a vector, but must have one point per row; for points of one value, give x[:, None]");
    return rows(x, "x");
}

Tensor Job::rows_like(const Value& given, const std::string& name, const Tensor& other,
                      const std::string& other_name) const {
    // The other rows set the scale, beside which these may well be next to the origin.
    const Tensor own = rows(given, name, true);
    require(width_of(own) == width_of(other), name, " has shape ", own.shape(), " and ", other_name, " ", other.shape(),
            ", but their rows need the same length",
            length_of(own) == width_of(other) ? "; the transpose of " + name + " would fit" : "");
    return own;
}

Metric Job::metric() const {
    const Value given = input("metric");
    if (given.kind() == KILN_KIND_STRING) return metric(given.as_string());
    require(run.runtime.callable(given).is_definition(), "a metric is a name, or a function such as lambda a, b: ...");
    return {"", given};
}

Metric Job::metric(const std::string& name) const {
    const std::string usual = name == "l2"                          ? "euclidean"
                              : name == "l1" || name == "cityblock" ? "manhattan"
                              : name == "linf"                      ? "chebyshev"
                                                                    : name;
    return {usual, plugin.formula("functions.kiln", usual)};
}

void Job::write(const Tensor& out, const std::string& file, const std::string& name,
                std::vector<Value> arguments) const {
    plugin.formula(file, name).with(run.options).call({.positional = std::move(arguments), .out = {out}});
}

Tensor Job::blank(std::int64_t rows, std::int64_t columns) const {
    return (*this)(rows_file, "blank", kiln::list({rows, columns}), dtype).tensor();
}

}  // namespace neighbors
