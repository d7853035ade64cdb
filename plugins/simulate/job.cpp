#include "job.hpp"

#include <cmath>

namespace simulate {

void Job::choose_dtype(std::initializer_list<const char*> names) const {
    std::vector<Value> arrays;
    for (const char* name : names) arrays.push_back(input(name));
    run.options.dtype = kiln::working_dtype(run.options.dtype, arrays);
}

Tensor Job::dense(const char* name) const {
    require(input(name).kind() == KILN_KIND_TENSOR, name, " must be a dense array of numbers");
    return input(name).tensor();
}

Tensor Job::finite(const Tensor& given, const std::string& name) const {
    require(given.dtype() < kiln::complex64, name, " must be real, not complex");
    const Tensor values =
        given.dtype() == run.options.dtype ? run.resident(given) : (*this)("job.kiln", "working", given).tensor();
    require_all(values, "is_finite", name, "finite");
    return values;
}

Tensor Job::positive(const char* name) const {
    const Tensor values = finite(name);
    require_all(values, "is_positive", name, "above 0");
    return values;
}

double Job::positive_number(const char* name) const {
    const double number = input(name).as_float();
    require(number > 0 && std::isfinite(number), name, " must be finite and above 0, not ", number);
    return number;
}

void Job::require_all(const Tensor& values, const char* test, const std::string& name, const char* wanted) const {
    const kiln::Function passes = plugin.formula("job.kiln", test);
    if ((*this)("job.kiln", "all_pass", values, passes).as_bool()) return;
    const auto [position, value] = (*this)("job.kiln", "first_failure", values, passes).unpack<2>();
    require(false, name, " must be ", wanted, ", but ", name, kiln::index_text(position.as_int(), values.shape()),
            " is ", value.as_float());
}

}  // namespace simulate
