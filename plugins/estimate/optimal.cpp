// The inputs of optimal estimation. The method is in optimal.kiln.

#include "problems.hpp"

namespace estimate {
namespace {

// Reads `what`_variance or `what`_covariance, and provides its `what`_root and `what`_whitener.
void provide_spread(Problems& problems, const std::string& what, std::int64_t size) {
    const bool is_matrix = problems.has(what + "_covariance");
    problems.require(is_matrix != problems.has(what + "_variance"), "give either ", what, "_variance or ", what,
                     "_covariance");
    const std::string name = what + (is_matrix ? "_covariance" : "_variance");
    const Tensor spread = problems.numbers(name, "float64", 1 + is_matrix, size);
    // An infinite variance leaves an observation out.
    if (name != "noise_variance") problems.refuse_first("first_not_finite", spread, name, "must be finite");
    if (is_matrix)
        problems.refuse_first("first_asymmetry", spread, name, "its mirror image differs; a covariance is symmetric");
    else
        problems.refuse_first("first_not_positive", spread, name, "must be above 0");
    Value factored;
    try {
        factored = problems("optimal.kiln", "factors", spread, is_matrix ? "matrix" : "diagonal");
    } catch (const kiln::Error& error) {
        if (error.kind != KILN_ERROR_VALUE) throw;
        problems.require(false, name, " is not positive definite; if it is nearly so, add a little to its diagonal");
    }
    problems.provide(what + "_root", factored[0].tensor(), 1 + is_matrix, name);
    problems.provide(what + "_whitener", factored[1].tensor(), 1 + is_matrix, name);
}

Tensor provide_vector(Problems& problems, const std::string& name, const std::string& dtype, std::int64_t size = 0) {
    Tensor vector = problems.numbers(name, dtype, 1, size);
    problems.refuse_first("first_not_finite", vector, name, "must be finite");
    problems.provide(name, vector, 1, name);
    return vector;
}

}  // namespace

Value optimal(Problems& problems) {
    problems.choose_dtype({"y"});
    const Tensor y = provide_vector(problems, "y", problems.dtype),
                 prior = provide_vector(problems, "prior", "float64");
    const std::int64_t observations = y.shape().back(), unknowns = prior.shape().back();
    if (problems.has("start")) provide_vector(problems, "start", "float64", unknowns);
    provide_spread(problems, "noise", observations);
    provide_spread(problems, "prior", unknowns);
    problems.provide("tol", problems.input("tol").as_float());
    const std::int64_t modelled = problems.bind_formula(problems.numbers("prior", problems.dtype, 1));
    problems.require(modelled == observations, "forward gives ", modelled, " values, but y has shape ", y.shape(),
                     y.shape()[0] == modelled ? "; its transpose would fit" : "");
    return problems.solve(
        (observations + 4 * unknowns) * unknowns,
        {"z", "covariance", "averaging_kernel", "degrees_of_freedom", "fitted", "cost", "iterations", "converged"});
}

}  // namespace estimate
