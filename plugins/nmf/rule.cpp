#include "rule.hpp"

#include <charconv>
#include <cmath>
#include <limits>
#include <map>

#include "data.hpp"

namespace nmf {
namespace {

std::optional<double> beta_named(const std::string& text) {
    const std::map<std::string, double> names{
        {"frobenius", 2}, {"kl", 1}, {"kullback-leibler", 1}, {"is", 0}, {"itakura-saito", 0}};
    if (names.contains(text)) return names.at(text);
    double beta = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), beta);
    return error == std::errc() && end == text.data() + text.size() ? std::optional(beta) : std::nullopt;
}

}  // namespace

Rule::Rule(const Job& job)
    : fixed(job.input("fixed").as_string()),
      alpha_w(job.input("alpha_w").as_float()),
      alpha_h(job.has("alpha_h") ? job.input("alpha_h").as_float() : alpha_w),
      l1_ratio(job.input("l1_ratio").as_float()) {
    place = job.run.is_on_gpu() ? "gpu" : "cpu";
    read_loss(job);
    power = beta < 1 ? 1 / (2 - beta) : beta > 2 ? 1 / (beta - 1) : 1;
    const char* against_hals = loss != "frobenius" ? "a loss other than frobenius"
                               : job.has("mask")   ? "a mask"
                               : is_batched(job)   ? "mini-batches"
                                                   : nullptr;
    solver = job.has("solver") ? job.input("solver").as_string() : against_hals ? "mu" : "hals";
    if (against_hals) require(solver == "mu", std::string("the solver hals cannot take ") + against_hals + "; use mu");
}

void Rule::read_loss(const Job& job) {
    function = job.input("loss_function");
    if (job.has("beta")) beta = job.input("beta").as_float();
    if (job.has("loss")) {
        const Value given = job.input("loss");
        const bool is_word = given.kind() == KILN_KIND_STRING;
        const auto named = beta_named(is_word ? given.as_string() : job.run.runtime.callable(given).source());
        if (named)
            beta = *named;
        else
            function = given;
    }
    require(std::isfinite(beta), "beta must be finite");
    loss = !function.is_none() ? "custom" : beta == 2 ? "frobenius" : beta == 1 ? "kl" : beta == 0 ? "is" : "beta";
}

Value Rule::loss_record() const {
    return kiln::record({{"name", loss}, {"beta", beta}, {"function", function}, {"place", place}});
}

Value Rule::record(std::int64_t rows, std::int64_t columns) const {
    // Entries under the floor become 0, as in scikit-learn.
    const auto side = [&](double weight, bool has_floor) {
        return kiln::record({{"l1", weight * l1_ratio},
                             {"l2", weight * (1 - l1_ratio)},
                             {"floor", has_floor ? std::numeric_limits<double>::epsilon() : 0.0}});
    };
    return kiln::record({{"loss", loss_record()},
                         {"solver", solver},
                         {"fixed", fixed},
                         {"power", power},
                         {"w", side(alpha_w * double(columns), beta < 1)},
                         {"h", side(alpha_h * double(rows), beta <= 1)}});
}

Fields Rule::saved() const {
    return {{"loss", loss},
            is_custom() ? Fields::value_type{"loss_function", function} : Fields::value_type{"beta", beta},
            {"solver", solver},
            {"alpha_w", alpha_w},
            {"l1_ratio", l1_ratio}};
}

}  // namespace nmf
