// An op's data, checked and on its device.

#include "ops.hpp"

namespace nn {
namespace {

Tensor read_array(const Job& job, const Value& given, const std::string& name) {
    require(given.kind() == KILN_KIND_TENSOR && given.tensor().dtype() <= kiln::float64, "nn: ", name,
            " must be a dense array of real numbers, or a tuple of those");
    require(given.tensor().ndim() > 0 && given.tensor().size() > 0, "nn: ", name, " has shape ", given.tensor().shape(),
            ", so it holds no samples");
    const Tensor array = as_working(job, given.tensor());
    const std::int64_t row =
        kiln::is_floating(array.dtype()) ? job("model.kiln", "first_row_not_finite", array).as_int() : -1;
    require(row < 0, "nn: row ", row, " of ", name, " has a value that is NaN, infinite or too large for its dtype");
    return array;
}

}  // namespace

Tensor as_working(const Job& job, const Tensor& given) {
    if (!kiln::is_floating(given.dtype()) || given.dtype() == job.run.options.dtype) return job.run.resident(given);
    // A call casts its floating arguments. It is made aside, so that the draws do not depend on the data's dtype.
    return job.plugin.formula("model.kiln", "as_given").with(job.run.options)(given).tensor();
}

Value Samples::rows(std::int64_t first, std::int64_t last) const {
    std::vector<Value> parts(arrays.size());
    std::ranges::transform(arrays, parts.begin(), [&](const Tensor& array) { return array.rows(first, last); });
    return kiln::list(parts);
}

Samples read_samples(const Job& job, const std::string& name) {
    const Value given = job.input(name);
    if (given.kind() != KILN_KIND_LIST || given.count() == 0 || given[0].kind() != KILN_KIND_TENSOR)
        return {{read_array(job, given, name)}};
    Samples samples;
    for (const Value& item : given.items()) {
        const std::string own = kiln::text(name, "[", samples.arrays.size(), "]");
        const std::int64_t rows = samples.arrays.emplace_back(read_array(job, item, own)).shape()[0];
        require(rows == samples.count(), "nn: ", name, "[0] has ", samples.count(), " rows, but ", own, " has ", rows);
    }
    return samples;
}

}  // namespace nn
