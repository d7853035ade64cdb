// The inputs of nonlinear least squares. The method is in least_squares.kiln.

#include <cmath>

#include "problems.hpp"

namespace estimate {
namespace {

Tensor provide_bound(Problems& problems, const std::string& name, double none, std::int64_t size) {
    Tensor bound =
        problems.has(name)
            ? problems.numbers(name, problems.dtype, 1, size)
            : problems("problems.kiln", "cast", problems.array(std::vector(size, none)), problems.dtype).tensor();
    problems.refuse_first("first_nan", bound, name, "must be a number or infinite");
    problems.provide(name, bound, 1, name);
    return bound;
}

void require_order(const Problems& problems, const Tensor& low, const char* low_name, const Tensor& high,
                   const char* high_name) {
    const std::int64_t place = problems("problems.kiln", "first_above", low, high).as_int();
    if (place < 0) return;
    const auto describe = [&](const Tensor& array, const char* name) {
        const std::int64_t own = place % array.size();
        return kiln::text(name, kiln::index_text(own, array.shape()), " = ",
                          problems("problems.kiln", "element", array, own).as_float());
    };
    problems.require(false, describe(low, low_name), " is above ", describe(high, high_name));
}

}  // namespace

Value least_squares(Problems& problems) {
    problems.choose_dtype({"start"});
    const Tensor start = problems.numbers("start", problems.dtype, 1);
    problems.refuse_first("first_not_finite", start, "start", "must be finite");
    problems.provide("start", start, 1, "start");
    const std::int64_t unknowns = start.shape().back();
    const Tensor lower = provide_bound(problems, "lower", -HUGE_VAL, unknowns);
    const Tensor upper = provide_bound(problems, "upper", HUGE_VAL, unknowns);
    require_order(problems, lower, "lower", upper, "upper");
    require_order(problems, lower, "lower", start, "start");
    require_order(problems, start, "start", upper, "upper");
    problems.provide("bounds", problems.has("lower") || problems.has("upper") ? "some" : "none");
    const double usual_tol = problems.dtype == "float32" ? 1e-6 : 1e-10;
    problems.provide("tol", problems.has("tol") ? problems.input("tol").as_float() : usual_tol);
    const std::int64_t residuals = problems.bind_formula(start);
    return problems.solve((residuals + 4 * unknowns) * unknowns,
                          {"z", "covariance", "residual", "cost", "iterations", "converged"});
}

}  // namespace estimate
